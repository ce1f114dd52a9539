# Part of encoder.pyx: finds the texts that need more than BPE, because they spell an added token or hold
# a character that a normaliser might change. It may name a text needlessly; it never misses one.


cdef struct Watch:
    # Sorted, and none starts with another, so a text can only start with the last that is not above it.
    const uint8_t* spellings
    const int64_t* starts
    size_t count
    const uint8_t* first_bytes
    size_t first_byte_count
    const uint8_t* characters  # a flag for each code point, or NULL


cdef object build_watch(Watch* watch, object spellings, object ranges):
    """Returns what owns the memory."""
    cdef bytes joined, first_bytes
    kept = []
    for spelling in sorted({*spellings} - {b""}):
        if not (kept and spelling.startswith(kept[len(kept) - 1])):
            kept.append(spelling)
    joined, first_bytes = b"".join(kept), bytes({spelling[0] for spelling in kept})
    starts = np.cumsum([0, *map(len, kept)], dtype=np.int64)
    watch[0] = Watch(joined, <int64_t*>items_of(starts), len(kept), first_bytes, len(first_bytes), NULL)

    flags = np.zeros(0x110000 if ranges else 0, np.uint8)
    for first, last in ranges:
        if not 0x80 <= first <= last < 0x110000:
            raise InvalidValueError(f"cannot watch code points {first} to {last}: only those beyond ASCII")
        flags[first:last + 1] = True
        watch.characters = <uint8_t*>items_of(flags)
    return joined, first_bytes, starts, flags


cdef bint spelt_at(const Watch* watch, const uint8_t* text, size_t left) noexcept nogil:
    """A spelling that runs past the end counts too, since the text may go on in the next block."""
    cdef size_t low = 0, high = watch.count, middle, size
    cdef int order
    while low < high:
        middle = (low + high) // 2
        size = watch.starts[middle + 1] - watch.starts[middle]
        order = memcmp(text, watch.spellings + watch.starts[middle], min(size, left))
        if order == 0:
            return True
        if order < 0:
            high = middle
        else:
            low = middle + 1
    return False


cdef const uint8_t* next_spelling(
    const Watch* watch, uint8_t first, const uint8_t* at, const uint8_t* end
) noexcept nogil:
    at = <const uint8_t*>memchr(at, first, end - at)
    while at != NULL and not spelt_at(watch, at, end - at):
        at = <const uint8_t*>memchr(at + 1, first, end - at - 1)
    return at


cdef const uint8_t* next_character(const Watch* watch, const uint8_t* at, const uint8_t* end) noexcept nogil:
    cdef uint64_t eight, leads
    cdef uint32_t point = 0
    cdef const uint8_t* lead
    while at < end:
        eight = load64(at)
        leads = eight & eight << 1 & 0x8080808080808080ULL
        while leads:
            lead = at + lowest_bit(leads) // 8
            leads &= leads - 1
            if read_character(lead, 4, &point) and watch.characters[point]:
                return lead
        at += 8
    return NULL


cdef void flag_texts(const Watch* watch, const Words* words, uint8_t* flags) noexcept nogil:
    """Makes one pass over the block for each first byte, and one for the characters."""
    cdef const uint8_t* end = words.data + words.size
    cdef const uint8_t* at
    cdef const uint8_t* found
    cdef size_t search, text
    for search in range(watch.first_byte_count + (watch.characters != NULL)):
        at, text = words.data, 0
        while at != NULL:
            if search < watch.first_byte_count:
                found = next_spelling(watch, watch.first_bytes[search], at, end)
            else:
                found = next_character(watch, at, end)
            if found == NULL:
                break
            while at != NULL and at <= found:  # on to the start of the next text
                at = <const uint8_t*>memchr(at, TEXT_END, end - at)
                at += at != NULL
                text += 1
            flags[text - 1] = True

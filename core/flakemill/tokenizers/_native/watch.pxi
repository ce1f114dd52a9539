# Part of encoder.pyx: finds the texts that may spell an added token. It may name a text needlessly; it never
# misses one.


cdef struct Watch:
    # Sorted, and none starts with another, so a text can only start with the last that is not above it.
    const uint8_t* spellings
    const int64_t* starts
    size_t count
    const uint8_t* first_bytes
    size_t first_byte_count


cdef object build_watch(Watch* watch, object spellings):
    """Returns what owns the memory."""
    cdef bytes joined, first_bytes
    kept = []
    for spelling in sorted({*spellings} - {b""}):
        if not (kept and spelling.startswith(kept[len(kept) - 1])):
            kept.append(spelling)
    joined, first_bytes = b"".join(kept), bytes({spelling[0] for spelling in kept})
    starts = np.cumsum([0, *map(len, kept)], dtype=np.int64)
    watch[0] = Watch(joined, <int64_t*>items_of(starts), len(kept), first_bytes, len(first_bytes))
    return joined, first_bytes, starts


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


cdef bint spelt_in(const Watch* watch, const Text* text) noexcept nogil:
    cdef size_t search
    for search in range(watch.first_byte_count):
        if next_spelling(watch, watch.first_bytes[search], text.data, text.data + text.size) != NULL:
            return True
    return False


cdef void flag_texts(
    const Watch* watch, const Text* text, const uint32_t* added, uint8_t* flags
) noexcept nogil:
    """Makes one pass over the block for each first byte."""
    cdef const uint8_t* end = text.data + text.size
    cdef const uint8_t* at
    cdef const uint8_t* found
    cdef size_t search, index, ends
    for search in range(watch.first_byte_count):
        at, index, ends = text.data, 0, 0
        while at <= end:
            found = next_spelling(watch, watch.first_bytes[search], at, end)
            if found == NULL:
                break
            while True:  # on to the first TEXT_END after it; the padding is one too
                at = <const uint8_t*>memchr(at, TEXT_END, end + 1 - at) + 1
                if at > found:
                    flags[index] = True
                index += at > end or added == NULL or not added[ends]
                ends += 1
                if at > found:
                    break

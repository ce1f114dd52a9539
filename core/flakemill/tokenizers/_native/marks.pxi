# Part of normalizer.pyx: puts a run of combining marks in order, and for NFC composes it.
#
# Here a character's kind is its combining class.

cdef enum:
    POINT_BITS = 21
    CLASS_SHIFT = 56
    SHORT_RUN = 64


cdef int by_value(const void* one, const void* other) noexcept nogil:
    return (load64(one) > load64(other)) - (load64(one) < load64(other))


cdef inline uint32_t point_of(uint64_t item) noexcept nogil:
    return item & (1 << POINT_BITS) - 1


cdef size_t read_in_order(
    const Rules* rules, const uint8_t* at, const uint8_t* end, uint64_t* items
) noexcept nogil:
    """An item holds a class, a place and a code point, so sorting keeps the order within a class."""
    cdef size_t count = 0, first = 0, i
    cdef uint32_t point
    while at < end:
        point = point_at(at)
        items[count] = <uint64_t>rules.kinds[point] << CLASS_SHIFT | count << POINT_BITS | point
        at += size_at(at)
        count += 1
    for i in range(count + 1):
        if i == count or not items[i] >> CLASS_SHIFT:
            if i - first > 1:
                qsort(items + first, i - first, sizeof(uint64_t), by_value)
            first = i + 1
    return count


cdef size_t compose(const Rules* rules, uint64_t* items, size_t count) noexcept nogil:
    cdef size_t kept = 0, i
    cdef Py_ssize_t base = NOT_FOUND, joined
    for i in range(count):
        # A mark reaches the base unless one of its own class, or another base, lies between them.
        if base != NOT_FOUND and (
            <size_t>base == kept - 1 or items[kept - 1] >> CLASS_SHIFT < items[i] >> CLASS_SHIFT
        ):
            joined = look_up(rules, <uint64_t>point_of(items[base]) << 32 | point_of(items[i]))
            if joined != NOT_FOUND:
                items[base] = joined
                continue
        if not items[i] >> CLASS_SHIFT:
            base = kept
        items[kept] = items[i]
        kept += 1
    return kept


cdef inline void put_point(uint32_t point, Text* out) noexcept nogil:
    cdef size_t size = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000), i
    for i in range(size - 1, 0, -1):
        out.data[out.size + i] = 0x80 | point & 0x3F
        point >>= 6
    out.data[out.size] = point | (0xF0E0C000U >> 8 * (size - 1) & 0xFF)
    out.size += size


cdef const uint8_t* put_marks(const Rules* rules, const uint8_t* at, Text* out) noexcept nogil:
    """Writes this character and all that join it. Returns their end, or NULL."""
    cdef uint64_t[SHORT_RUN] few
    cdef size_t start = out.size, count, i
    while True:
        if not make_room(out, MOST_WRITTEN):
            return NULL
        at = put_character(rules, at, out)
        if not rules.flags[point_at(at)] & (JOINS | VANISHES):
            break
    cdef uint64_t* items = few
    if out.size - start > SHORT_RUN:
        items = <uint64_t*>malloc((out.size - start) * sizeof(uint64_t))
        if items == NULL:
            return NULL
    count = read_in_order(rules, out.data + start, out.data + out.size, items)
    if rules.form == NFC:
        count = compose(rules, items, count)
    out.size = start  # no composed character is longer than its parts
    for i in range(count):
        put_point(point_of(items[i]), out)
    if items != few:
        free(items)
    return at

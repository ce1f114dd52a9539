# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Character classes, UTF-8, and the choice between AVX2 and plain C."""

from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc
from libc.string cimport memcpy, memset

from flakemill._native.intrinsics cimport load16, load64, lowest_bit, store16, store64

from flakemill._native import unicode as tables


cdef extern from "flakemill/_native/vectors.h" nogil:
    void fm_init_vectors()
    bint fm_has_avx2()
    uint8_t* fm_to_utf8(bint avx2, const void* text, int width, size_t start, size_t stop, uint8_t* out)
    void fm_classify(bint avx2, const uint8_t* data, size_t size, const uint8_t*, uint8_t*, uint8_t* leads)
    void fm_transpose(bint avx2, const uint8_t* classes, size_t size, uint8_t* planes, size_t stride)
    size_t fm_positions(bint avx2, const uint8_t* bitmap, size_t size, uint32_t* out)


cdef bint avx2 = fm_has_avx2()
cdef uint8_t[256] byte_classes


cdef uint8_t* make_classes(tuple numbers) except NULL:
    cdef uint8_t* table = <uint8_t*>calloc(0x110000, 1)  # only the pages that are used take memory
    cdef size_t first, last
    if table == NULL:
        raise MemoryError
    for ranges, bit in ((tables.LETTERS, LETTER), (numbers, NUMBER), (tables.WHITESPACE, WHITE)):
        for first, last in ranges:
            memset(table + first, bit, last + 1 - first)
    table[0x20] |= SPACE
    table[0x0A] |= NEWLINE
    table[0x0D] |= NEWLINE
    table[0x27] |= APOSTROPHE
    return table


fm_init_vectors()
class_of = make_classes(tables.NUMBERS)
class_for_digits = make_classes(tables.NUMBERS + tables.EXTRA_DIGITS)
memcpy(byte_classes, class_of, 128)
byte_classes[0xFF] = END


def use_vectors(bint enabled):
    """Turn AVX2 on or off, so that tests can compare the two. Return whether it is now in use."""
    global avx2
    avx2 = enabled and fm_has_avx2()
    return avx2


cdef bint vectors_in_use() noexcept nogil:
    return avx2


cdef uint8_t* to_utf8(const void* text, int width, size_t length, uint8_t* out) noexcept nogil:
    # A constant width lets the compiler make one loop for each.
    if width == 1:
        return fm_to_utf8(avx2, text, 1, 0, length, out)
    if width == 2:
        return fm_to_utf8(avx2, text, 2, 0, length, out)
    return fm_to_utf8(avx2, text, 4, 0, length, out)


cdef void classify(
    const uint8_t* data, size_t size, const uint8_t* table, const uint8_t* can_cut, uint8_t* classes,
    uint8_t* cuts
) noexcept nogil:
    """Give every byte of valid UTF-8 its character's class. `size` is a multiple of 64.

    The bitmap `cuts` marks the non-ASCII characters whose first byte, with the one before, is in `can_cut`.
    """
    cdef size_t group, at
    cdef uint64_t leads, kept
    cdef uint32_t lead, rest
    cdef uint8_t found
    fm_classify(avx2, data, size, byte_classes, classes, cuts)
    for group in range(size // 64):
        leads = load64(cuts + 8 * group)
        kept = 0
        while leads:
            at = 64 * group + lowest_bit(leads)
            if can_cut != NULL:
                kept |= leads & -leads & -<uint64_t>can_cut[load16(data + at - 1)]
            leads &= leads - 1
            lead = data[at]
            rest = data[at + 1] & 0x3F
            if lead < 0xE0:
                found = table[(lead & 0x1F) << 6 | rest]
                store16(classes + at, found * 0x101 | TAIL << 8)
                continue
            rest = rest << 6 | data[at + 2] & 0x3F
            if lead < 0xF0:
                found = table[(lead & 0xF) << 12 | rest]
            else:
                found = table[(lead & 7) << 18 | rest << 6 | data[at + 3] & 0x3F]
                classes[at + 3] = found | TAIL
            classes[at] = found
            store16(classes + at + 1, (found | TAIL) * 0x101)
        store64(cuts + 8 * group, kept)


cdef void transpose(const uint8_t* classes, size_t size, uint8_t* planes, size_t stride) noexcept nogil:
    fm_transpose(avx2, classes, size, planes, stride)


cdef size_t positions(const uint8_t* bitmap, size_t size, uint32_t* out) noexcept nogil:
    return fm_positions(avx2, bitmap, size, out)


cdef bint is_utf8(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint64_t high = 0x8080808080808080ULL
    cdef size_t at = 0, step
    cdef uint32_t point
    while at < size:
        if size >= 8 and not load64(data + min(at, size - 8)) & high:
            at += 8
            continue
        step = read_character(data + at, size - at, &point)
        if step == 0:
            return False
        at += step
    return True

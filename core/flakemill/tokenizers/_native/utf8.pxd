# Valid UTF-8 on its way from one stage to the next, with TEXT_END after each text.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from flakemill._native.intrinsics cimport load16, load32
from flakemill._native.texts cimport TEXT_END


cdef extern from "masks.h" nogil:
    uint64_t between "fm_between" (const uint8_t* at, uint8_t low, uint8_t high)
    void copy_over "fm_copy_over" (uint8_t* out, const uint8_t* source, size_t size, uint8_t to_lower)


cdef enum:
    MARGIN = 256  # bytes on each side, so that a stage may read and write past the ends
    MAX_TEXT = 1 << 30
    END_POINT = 0x110000  # TEXT_END, read as a character
    PAIR_BITS = 20


# Start with all fields zero; end with free_text().
cdef struct Text:
    uint8_t* data
    size_t size, capacity


cdef inline bint make_room(Text* text, size_t more) noexcept nogil:
    """False if there is no memory for `more` bytes after those that the text has."""
    if text.size + more < text.capacity:
        return True
    cdef size_t capacity = text.size + more + (text.size + more) // 4 + 1
    cdef uint8_t* memory = text.data - MARGIN if text.data != NULL else NULL
    memory = <uint8_t*>realloc(memory, capacity + 2 * MARGIN) if text.size + more < MAX_TEXT else NULL
    if memory == NULL:
        return False
    memset(memory, TEXT_END, MARGIN)
    text.data, text.capacity = memory + MARGIN, capacity
    return True


cdef inline void close_text(Text* text) noexcept nogil:
    memset(text.data + text.size, TEXT_END, 128)


cdef inline void free_text(Text* text) noexcept nogil:
    if text.data != NULL:
        free(text.data - MARGIN)
    text[0] = Text(NULL, 0, 0)


cdef inline size_t size_at(const uint8_t* at) noexcept nogil:
    return (0x4322111111111111ULL >> (at[0] >> 4) * 4 & 7) - 3 * (at[0] == TEXT_END)


cdef inline uint32_t point_at(const uint8_t* at) noexcept nogil:
    cdef uint32_t lead = at[0]
    if lead < 0x80:
        return lead
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | at[1] & 0x3F
    if lead < 0xF0:
        return (lead & 0xF) << 12 | (at[1] & 0x3F) << 6 | at[2] & 0x3F
    if lead == TEXT_END:
        return END_POINT
    return (lead & 7) << 18 | (at[1] & 0x3F) << 12 | (at[2] & 0x3F) << 6 | at[3] & 0x3F


cdef inline const uint8_t* previous(const uint8_t* at) noexcept nogil:
    """The start of the character before this one."""
    at -= 1
    while at[0] & 0xC0 == 0x80:
        at -= 1
    return at


cdef inline uint32_t pair_at(const uint8_t* at) noexcept nogil:
    """A hash of PAIR_BITS that depends on nothing but the character here and the one before it."""
    cdef uint32_t left = load16(at - 2) & (0xFF00 | -((at - 1)[0] >> 7))
    cdef uint64_t right = load32(at) & (1ULL << 8 * size_at(at)) - 1
    return (right << 16 | left) * 0x9E3779B97F4A7C15ULL >> (64 - PAIR_BITS)

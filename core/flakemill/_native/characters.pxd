# Characters: their classes, and UTF-8.

from libc.stdint cimport uint8_t, uint32_t


# A class is a set of these bits. Punctuation, symbols and marks have none.
cdef enum:
    LETTER = 1
    NUMBER = 2
    WHITE = 4
    SPACE = 8  # U+0020 alone
    NEWLINE = 16
    APOSTROPHE = 32
    TAIL = 64  # a byte of a character other than its first
    END = 128  # the byte 0xFF, which ends a text

cdef const uint8_t* class_of  # by code point
cdef const uint8_t* class_for_digits  # the same, with NUMBER as the Digits pre-tokenizer has it

# These write or read up to 64 bytes past the end; see vectors.h.
cdef uint8_t* to_utf8(const void* text, int width, size_t length, uint8_t* out) noexcept nogil
cdef void classify(
    const uint8_t* data, size_t size, const uint8_t* table, const uint8_t* can_cut, uint8_t* classes,
    uint8_t* cuts
) noexcept nogil
cdef void transpose(const uint8_t* classes, size_t size, uint8_t* planes, size_t stride) noexcept nogil
cdef size_t positions(const uint8_t* bitmap, size_t size, uint32_t* out) noexcept nogil
cdef bint vectors_in_use() noexcept nogil

cdef bint is_utf8(const uint8_t* data, size_t size) noexcept nogil


cdef inline int read_character(const uint8_t* data, size_t left, uint32_t* point) noexcept nogil:
    """Decode one character of unchecked UTF-8. Return its size, or 0 if it is not valid."""
    cdef uint32_t value = data[0]
    cdef int size = 1 + (value >= 0xC0) + (value >= 0xE0) + (value >= 0xF0), i
    if value < 0x80:
        point[0] = value
        return 1
    if value < 0xC2 or value > 0xF4 or <size_t>size > left:
        return 0
    value &= 0x7F >> size
    for i in range(1, size):
        if data[i] & 0xC0 != 0x80:
            return 0
        value = value << 6 | data[i] & 0x3F
    if size == 3 and (value < 0x800 or 0xD800 <= value < 0xE000):
        return 0
    if size == 4 and not 0x10000 <= value < 0x110000:
        return 0
    point[0] = value
    return size

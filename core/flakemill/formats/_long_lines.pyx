# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""A short cut through a line of JSON Lines that holds a document, where nearly all the work is one string.

It turns the strings that an object starts with into `str` in one pass, 16 bytes at a time. A general parser
copies a string to undo its escapes, and Python then decodes the copy, which takes over twice as long. The
rest of the line is left to that parser.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_New
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy


cdef extern from "_plain_bytes.h":
    enum: STRIDE "FM_STRIDE"
    int plain_bytes "fm_plain_bytes" (const uint8_t* at) noexcept
    void widen "fm_widen" (const uint8_t* at, void* out, int width) noexcept


ctypedef fused Unit:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    INVALID = 0x110000  # in place of a character
    # The general parser is the faster on a shorter line, and on more members.
    SHORTEST_LINE = 400
    MOST_MEMBERS = 4


# A bytes object ends with a NUL, which no rule accepts. So only a step of STRIDE has to check for the end.
cdef inline bint is_tail(uint8_t byte) noexcept:
    return byte & 0xC0 == 0x80


cdef inline uint32_t read_utf8(const uint8_t** cursor) noexcept:
    """A character of several bytes."""
    cdef const uint8_t* at = cursor[0]
    cdef uint32_t lead = at[0], point
    if lead < 0xC2 or not is_tail(at[1]):
        return INVALID
    if lead < 0xE0:
        cursor[0] += 2
        return (lead & 0x1F) << 6 | at[1] & 0x3F
    if not is_tail(at[2]):
        return INVALID
    point = (lead & 0xF) << 12 | (at[1] & 0x3F) << 6 | at[2] & 0x3F
    if lead < 0xF0:
        cursor[0] += 3
        return INVALID if point < 0x800 or point >> 11 == 0xD800 >> 11 else point
    if lead > 0xF4 or not is_tail(at[3]):
        return INVALID
    cursor[0] += 4
    point = point << 6 | at[3] & 0x3F
    return point if 0x10000 <= point < INVALID else INVALID


cdef inline uint32_t read_hex(const uint8_t* at) noexcept:
    cdef uint32_t value = 0, digit
    cdef int i
    for i in range(4):
        digit = at[i]
        if not (c'0' <= digit <= c'9' or c'a' <= digit | 0x20 <= c'f'):
            return INVALID
        value = value << 4 | (digit & 15) + 9 * (digit > c'9')
    return value


cdef uint8_t[256] ESCAPED
for sign, meaning in zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t'):
    ESCAPED[sign] = meaning


cdef inline uint32_t read_escape(const uint8_t** cursor) noexcept:
    cdef const uint8_t* at = cursor[0]
    cdef uint32_t high, low
    if ESCAPED[at[1]]:
        cursor[0] += 2
        return ESCAPED[at[1]]
    if at[1] != c'u':
        return INVALID
    high = read_hex(at + 2)
    if high == INVALID:
        return INVALID
    if high >> 11 != 0xD800 >> 11:
        cursor[0] += 6
        return high
    if high >= 0xDC00 or at[6] != c'\\' or at[7] != c'u':
        return INVALID
    low = read_hex(at + 8)
    if low >> 10 != 0xDC00 >> 10:
        return INVALID
    cursor[0] += 12
    return 0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF)


cdef Py_ssize_t unquote(const uint8_t** cursor, const uint8_t* end, uint32_t* limit, Unit* units) noexcept:
    """Reads past the closing quote, and returns the number of characters.

    At one above `limit` it sets the limit to that character, and returns -1.
    """
    cdef const uint8_t* at = cursor[0]
    cdef Unit* out = units
    cdef uint32_t point, largest = limit[0]
    cdef int plain
    while True:
        point = at[0]
        if point >= 0x80:
            point = read_utf8(&at)
        elif point == c'\\':
            point = read_escape(&at)
        elif point == c'"':
            cursor[0] = at + 1
            return out - units
        elif point < 0x20:
            point = INVALID
        elif end - at < STRIDE:
            at += 1
        else:
            plain = STRIDE
            while plain == STRIDE and end - at >= STRIDE:
                plain = plain_bytes(at)
                widen(at, out, sizeof(Unit))
                at += plain
                out += plain
            continue
        if point > largest:
            limit[0] = point
            return -1
        out[0] = point
        out += 1


@cython.final
cdef class LineParser:
    """`parse` is the general parser, from bytes to a value."""

    cdef object parse
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef void* units  # room for the line at 4 bytes a character
    cdef Py_ssize_t capacity

    def __cinit__(self, parse):
        self.parse = parse

    def __dealloc__(self):
        PyMem_Free(self.units)

    def read_line(self, bytes line not None):
        """The line's value. An error may only mean that the line is unusual."""
        return self.parse(line) if len(line) < SHORTEST_LINE else self.read_object(line)

    cpdef dict read_object(self, bytes line):
        """Raises ValueError for anything but an object with members that is plainly in order."""
        cdef const uint8_t* member
        if len(line) > self.capacity:
            PyMem_Free(self.units)
            self.capacity = 0
            self.units = PyMem_Malloc(4 * len(line))
            if self.units == NULL:
                raise MemoryError
            self.capacity = len(line)
        self.at = line
        self.end = self.at + len(line)
        self.expect(c'{')
        record = {}
        while True:
            self.expect(c'"')
            member = self.at - 1
            key = self.read_string()
            self.expect(c':')
            if len(record) == MOST_MEMBERS or not self.accept(c'"'):
                record.update(self.parse(b"{" + member[:self.end - member]))
                return record
            record[key] = self.read_string()
            if not self.accept(c','):
                break
        self.expect(c'}')
        self.skip_space()
        if self.at != self.end:
            raise ValueError
        return record

    cdef inline void skip_space(self) noexcept:
        while self.at[0] in b" \t\r\n":
            self.at += 1

    cdef inline bint accept(self, uint8_t sign) noexcept:
        self.skip_space()
        cdef bint found = self.at[0] == sign
        self.at += found
        return found

    cdef inline int expect(self, uint8_t sign) except -1:
        if not self.accept(sign):
            raise ValueError
        return 0

    cdef str read_string(self):
        """Python keeps a string in the narrowest of four forms, so a wider character starts it again."""
        cdef uint32_t limit = 0x7F
        cdef Py_ssize_t count = -1
        cdef int width = 1
        while count < 0:
            if limit == INVALID:
                raise ValueError
            if limit <= 0xFF:
                limit = 0x7F if limit == 0x7F else 0xFF
                count = unquote(&self.at, self.end, &limit, <uint8_t*>self.units)
            elif limit <= 0xFFFF:
                limit, width = 0xFFFF, 2
                count = unquote(&self.at, self.end, &limit, <uint16_t*>self.units)
            else:
                limit, width = 0x10FFFF, 4
                count = unquote(&self.at, self.end, &limit, <uint32_t*>self.units)
        text = PyUnicode_New(count, limit)
        memcpy(PyUnicode_DATA(text), self.units, count * width)
        return text

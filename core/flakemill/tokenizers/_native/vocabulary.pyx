# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""A short cut from a byte-level tokenizer.json to its tokens and merges, which are nearly all of the file.

It takes only what is plainly in order. Any other file, sound or not, is left to a full JSON parser.
"""

cimport cython
from libc.stdint cimport int16_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memset

from flakemill._native.characters cimport read_character
from flakemill._native.intrinsics cimport items_of, load64

import numpy as np

from flakemill.tokenizers._native.alphabet import spell

cdef enum:
    ALPHABET_END = 0x144
    SPACE = 256  # what next_byte() returns for a real space, which divides a merge
    QUOTE = 257

cdef int16_t[ALPHABET_END] BYTE_OF
memset(BYTE_OF, -1, sizeof(BYTE_OF))
for byte, character in enumerate(spell(bytes(range(256)))):
    BYTE_OF[ord(character)] = byte
BYTE_OF[0x20] = SPACE


class Unusual(Exception):
    pass


@cython.final
@cython.internal
cdef class Parser:
    # A bytes object ends with a NUL, which no rule accepts: that is the check for the end of the file.
    cdef const uint8_t* start
    cdef const uint8_t* at
    cdef uint8_t* spellings  # the tokens in the file's order, then the merge that is being read
    cdef size_t used
    cdef uint32_t* starts  # by place in the file
    cdef uint32_t* ids  # the same
    cdef uint32_t* table  # open-addressed: place + 1, or 0
    cdef int shift
    cdef list memory

    cdef void* zeros(self, count, dtype) except NULL:
        self.memory.append(np.zeros(count, dtype))
        return items_of(self.memory[len(self.memory) - 1])

    cdef inline uint8_t peek(self) noexcept:
        while self.at[0] in b" \n\r\t":
            self.at += 1
        return self.at[0]

    cdef inline bint accept(self, uint8_t sign) noexcept:
        cdef bint found = self.peek() == sign
        self.at += found
        return found

    cdef inline int expect(self, uint8_t sign) except -1:
        if not self.accept(sign):
            raise Unusual
        return 0

    cdef int skip_string(self) except -1:
        self.expect(c'"')
        while self.at[0] != c'"':
            self.at += self.at[0] == c'\\'
            if self.at[0] == 0:
                raise Unusual
            self.at += 1
        self.at += 1
        return 0

    cdef Py_ssize_t skip_value(self) except -1:
        """Returns about how many items it holds. Checking them is for whoever reads the value."""
        cdef Py_ssize_t depth = 0, items = 1
        cdef uint8_t sign = self.peek()
        while depth or sign not in b",]}":
            if sign == 0:
                raise Unusual
            if sign == c'"':
                self.skip_string()
            else:
                depth += (sign in b"[{") - (sign in b"]}")
                items += sign == c',' and depth == 1
                self.at += 1
            sign = self.peek()
        return items

    cdef dict members(self, bytes inner):
        """Reads an object, and gives (start, stop, items) for each key; for `inner`, its members."""
        cdef const uint8_t* start
        found = {}
        self.expect(c'{')
        while True:
            start = self.at
            self.skip_string()
            key = start[:self.at - start].strip()
            if key in found or b"\\" in key:
                raise Unusual
            self.expect(c':')
            start = self.at
            if key == inner:
                found[key] = self.members(None)
            else:
                items = self.skip_value()
                found[key] = (start - self.start, self.at - self.start, items)
            if not self.accept(c','):
                self.expect(c'}')
                return found

    cdef inline int next_byte(self) except -1:
        """The byte that a string's next character stands for."""
        cdef uint32_t point = self.at[0]
        cdef int size = 1
        if point == c'"':
            self.at += 1
            return QUOTE
        if point == c'\\':
            size = self.escape(&point)
        elif point >= 0x80:
            size = read_character(self.at, 2, &point)
        if size == 0 or point >= ALPHABET_END or BYTE_OF[point] < 0:
            raise Unusual
        self.at += size
        return BYTE_OF[point]

    cdef int escape(self, uint32_t* point) noexcept:
        cdef int i, digit
        point[0] = self.at[1]
        if self.at[1] != c'u':
            return 2 if self.at[1] in b'"\\/' else 0
        point[0] = 0
        for i in range(2, 6):
            digit = self.at[i]
            if not (c'0' <= digit <= c'9' or c'a' <= digit | 0x20 <= c'f'):
                return 0
            point[0] = point[0] << 4 | (digit & 15) + 9 * (digit > c'9')
        return 6

    cdef size_t read_token(self, size_t at, int ending) except 0:
        """Writes a token to spellings[at:] and returns its end."""
        cdef uint8_t* out = self.spellings
        cdef size_t start = at
        cdef int byte = self.next_byte()
        while byte < 256:
            out[at] = byte
            at += 1
            byte = self.next_byte()
        if byte != ending or at == start:
            raise Unusual
        return at

    cdef uint32_t* entry(self, size_t start, size_t stop) noexcept:
        """The entry for spellings[start:stop], or the empty one where it would go."""
        cdef const uint8_t* spellings = self.spellings
        cdef size_t size = stop - start, at = start, place
        cdef uint64_t hashed = size
        while at < stop:
            hashed ^= load64(spellings + at) << 8 * (8 - min(stop - at, <size_t>8))
            hashed = (hashed ^ hashed >> 32) * 0x9E3779B97F4A7C15ULL
            at += 8
        at = hashed >> self.shift
        while self.table[at]:
            place = self.table[at] - 1
            if self.starts[place + 1] - self.starts[place] == size:
                if memcmp(spellings + self.starts[place], spellings + start, size) == 0:
                    break
            at = (at + 1) & ~0ULL >> self.shift
        return &self.table[at]

    cdef int64_t id_of(self, size_t start, size_t stop) except -1:
        cdef uint32_t entry = self.entry(start, stop)[0]
        if entry == 0:
            raise Unusual
        return self.ids[entry - 1]

    cdef Py_ssize_t read_id(self, Py_ssize_t limit) except -1:
        cdef Py_ssize_t id = 0
        if self.accept(c'0'):
            return 0
        while c'0' <= self.at[0] <= c'9' and id < limit:
            id = 10 * id + self.at[0] - c'0'
            self.at += 1
        if not 0 < id < limit:
            raise Unusual
        return id

    cdef list read_tokens(self, Py_ssize_t count):
        """The ids must be 0 to count - 1, each once, and no token may come twice."""
        cdef list tokens = [None] * count
        cdef Py_ssize_t place, id
        cdef uint32_t* entry
        cdef size_t start
        bits = (2 * <object>count).bit_length()
        self.table, self.shift = <uint32_t*>self.zeros(1 << bits, np.uint32), 64 - bits
        self.starts = <uint32_t*>self.zeros(count + 1, np.uint32)
        self.ids = <uint32_t*>self.zeros(count, np.uint32)
        for place in range(count):
            self.expect(c',' if place else c'{')
            self.expect(c'"')
            start = self.used
            self.used = self.read_token(start, QUOTE)
            self.expect(c':')
            id = self.read_id(count)
            entry = self.entry(start, self.used)
            if entry[0] or tokens[id] is not None:
                raise Unusual
            entry[0] = place + 1
            self.starts[place + 1], self.ids[place] = self.used, id
            tokens[id] = (<char*>self.spellings)[start:self.used]
        self.expect(c'}')
        return tokens

    cdef object read_merges(self, Py_ssize_t count):
        """Each is "left right", or ["left", "right"]."""
        rows = np.empty((count, 3), np.int64)
        cdef int64_t* ids = <int64_t*>items_of(rows)
        cdef size_t middle, stop
        cdef Py_ssize_t rank
        cdef bint pairs = False
        for rank in range(count):
            self.expect(c',' if rank else c'[')
            if rank == 0:
                pairs = self.peek() == c'['
            if pairs:
                self.expect(c'[')
            self.expect(c'"')
            middle = self.read_token(self.used, QUOTE if pairs else SPACE)
            if pairs:
                self.expect(c',')
                self.expect(c'"')
            stop = self.read_token(middle, QUOTE)
            if pairs:
                self.expect(c']')
            elif middle - self.used >= 8 and memcmp(&self.spellings[self.used], b"#version", 8) == 0:
                raise Unusual  # Hugging Face skips such a line
            ids[3 * rank] = self.id_of(self.used, middle)
            ids[3 * rank + 1] = self.id_of(middle, stop)
            ids[3 * rank + 2] = self.id_of(self.used, stop)
        self.expect(c']')
        return rows

    cdef int finish(self, Py_ssize_t stop) except -1:
        self.peek()
        if self.at != self.start + stop:
            raise Unusual
        return 0


def read_vocabulary(bytes file not None):
    """Return (rest, tokens, merges), or None if the file is unusual.

    `rest` is the file with an empty `model.vocab` and `model.merges`; it has not been checked. `tokens` has
    each id's bytes, and `merges` a row of (left, right, result) ids for each rank.
    """
    cdef Parser parser = Parser()
    parser.start = parser.at = file
    parser.memory = []
    try:
        model = parser.members(b'"model"').get(b'"model"', {})
        if len(file) >= 1 << 31 or b'"vocab"' not in model or b'"merges"' not in model:
            return None
        vocab, merges = model[b'"vocab"'], model[b'"merges"']
        parser.spellings = <uint8_t*>parser.zeros(len(file) + 8, np.uint8)
        parser.at = parser.start + <size_t>vocab[0]
        tokens = parser.read_tokens(vocab[2])
        parser.finish(vocab[1])
        parser.at = parser.start + <size_t>merges[0]
        rows = parser.read_merges(merges[2])
        parser.finish(merges[1])
    except Unusual:
        return None
    (first, one), (second, other) = sorted([(vocab, b"{}"), (merges, b"[]")])
    return file[:first[0]] + one + file[first[1]:second[0]] + other + file[second[1]:], tokens, rows

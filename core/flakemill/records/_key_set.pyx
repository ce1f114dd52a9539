# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""A set of keys that holds 128 bits of each: SipHash-1-3 under a random secret, so no text can aim at others.

The hashes lie in the order of their arrival. A table of 4-byte slots finds them: a slot has a hash's number
in its low bits and more of the hash in the rest, so a new key seldom touches anything but that small table.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy

import secrets

from flakemill.errors import InvalidValueError


cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)

cdef extern from *:
    void prefetch "__builtin_prefetch" (const void* at) noexcept


cdef enum:
    AHEAD = 8  # rows
    LONGEST_NUMBER = 40  # bytes


cdef struct Hash:
    uint64_t low
    uint64_t high


cdef inline uint64_t rotated(uint64_t word, int bits) noexcept:
    return word << bits | word >> (64 - bits)


cdef inline void stir(uint64_t* v) noexcept:
    v[0] += v[1]
    v[1] = rotated(v[1], 13) ^ v[0]
    v[0] = rotated(v[0], 32)
    v[2] += v[3]
    v[3] = rotated(v[3], 16) ^ v[2]
    v[0] += v[3]
    v[3] = rotated(v[3], 21) ^ v[0]
    v[2] += v[1]
    v[1] = rotated(v[1], 17) ^ v[2]
    v[2] = rotated(v[2], 32)


cdef inline void absorb(uint64_t* v, uint64_t word) noexcept:
    v[3] ^= word
    stir(v)
    v[0] ^= word


cdef inline uint64_t squeeze(uint64_t* v) noexcept:
    stir(v)
    stir(v)
    stir(v)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


cdef Hash siphash(const uint64_t* secret, const uint8_t* data, Py_ssize_t size) noexcept:
    cdef uint64_t[4] v
    cdef uint64_t word
    cdef Py_ssize_t at
    cdef Hash result
    v[0] = secret[0] ^ 0x736F6D6570736575ULL
    v[1] = secret[1] ^ 0x646F72616E646F6DULL ^ 0xEE
    v[2] = secret[0] ^ 0x6C7967656E657261ULL
    v[3] = secret[1] ^ 0x7465646279746573ULL
    for at in range(0, size - 7, 8):
        memcpy(&word, data + at, 8)
        absorb(v, word)
    word = <uint64_t>size << 56
    for at in range(size & 7):
        word |= <uint64_t>data[(size & ~7) + at] << 8 * at
    absorb(v, word)
    v[2] ^= 0xEE
    result.low = squeeze(v)
    v[1] ^= 0xDD
    result.high = squeeze(v)
    return result


@cython.final
cdef class TextColumn:
    """An Arrow array of strings with no nulls, read where it lies."""

    cdef object array  # which owns the memory
    cdef const void* offsets
    cdef const uint8_t* data
    cdef Py_ssize_t first, size
    cdef bint is_large

    def __init__(self, array):
        array.validate()
        _, offsets, data = array.buffers()
        self.array, self.offsets = array, <const void*><uintptr_t>offsets.address
        self.data, self.size = <const uint8_t*>"", 0
        if data:
            self.data, self.size = <const uint8_t*><uintptr_t>data.address, data.size
        self.first, self.is_large = array.offset, str(array.type) == "large_string"

    cdef inline int64_t start(self, Py_ssize_t index) noexcept:
        if self.is_large:
            return (<const int64_t*>self.offsets)[self.first + index]
        return (<const int32_t*>self.offsets)[self.first + index]


@cython.final
cdef class KeySet:
    """Adding a key returns its number if it was there already, and otherwise -1.

    `spell` gives the bytes of a key that is not a str. `check` sees every such key, the first text, and every
    short text that starts as a number does.
    """

    cdef object spell, check
    cdef bint has_text
    cdef readonly uint64_t count
    cdef uint64_t[4] secrets  # for texts, and for spellings
    cdef Hash* hashes
    cdef uint32_t* slots
    cdef uint64_t room, mask

    def __cinit__(self, spell, check):
        self.spell, self.check = spell, check
        self.secrets = [secrets.randbits(64) for _ in range(4)]
        self.grow(64)

    def __dealloc__(self):
        free(self.hashes)
        free(self.slots)

    def add(self, key):
        return self.add_hash(self.hash_of(key))

    def add_all(self, keys):
        """`add` for each of a list, or of an Arrow array of strings with no nulls."""
        cdef TextColumn column = None if isinstance(keys, list) else TextColumn(keys)
        cdef Py_ssize_t index, count = len(keys)
        cdef int64_t start, end
        cdef bytearray room = bytearray(count * sizeof(Hash))
        cdef Hash* found = <Hash*><char*>room
        for index in range(count):
            if column is None:
                found[index] = self.hash_of(keys[index])
                continue
            start, end = column.start(index), column.start(index + 1)
            if not 0 <= start <= end <= column.size:
                raise InvalidValueError("The key's Arrow column is damaged: it points outside its own data.")
            found[index] = self.hash_of_text(&column.data[start], end - start)
        numbers = []
        for index in range(count):
            prefetch(self.slots + (found[min(index + AHEAD, count - 1)].low & self.mask))
            numbers.append(self.add_hash(found[index]))
        return numbers

    cdef Hash hash_of(self, key) except *:
        cdef bytes spelt
        if not isinstance(key, str):
            spelt = self.spell(key)
            self.check(key)
            return siphash(&self.secrets[2], spelt, len(spelt))
        if PyUnicode_IS_COMPACT_ASCII(key):
            return self.hash_of_text(<uint8_t*>PyUnicode_DATA(key), PyUnicode_GET_LENGTH(key))
        spelt = str.encode(key, "utf-8", "surrogatepass")
        return self.hash_of_text(spelt, len(spelt))

    cdef Hash hash_of_text(self, const uint8_t* data, Py_ssize_t size) except *:
        if not self.has_text or (0 < size <= LONGEST_NUMBER and data[0] in b"-0123456789"):
            self.has_text = True
            self.check(data[:size].decode("utf-8", "replace"))
        return siphash(self.secrets, data, size)

    cdef int64_t add_hash(self, Hash found) except -2:
        if self.count == self.room:
            self.grow(2 * (self.mask + 1))
        cdef uint64_t at = found.low & self.mask, number
        cdef uint32_t mark = found.high & ~self.mask
        while self.slots[at]:
            if self.slots[at] & ~self.mask == mark:
                number = (self.slots[at] & self.mask) - 1
                if self.hashes[number].low == found.low and self.hashes[number].high == found.high:
                    return number
            at = at + 1 & self.mask
        self.hashes[self.count] = found
        self.count += 1
        self.slots[at] = mark | self.count
        return -1

    cdef int grow(self, uint64_t size) except -1:
        """The new table is made from the hashes, so the old one's memory is free before it is filled."""
        cdef uint64_t number, at, room = size // 4 * 3
        if size > 1ULL << 32:
            raise InvalidValueError(f"dedup holds at most {self.count:,} keys. Divide the work among shards.")
        cdef Hash* hashes = <Hash*>realloc(self.hashes, room * sizeof(Hash))
        if hashes == NULL:
            raise MemoryError
        self.hashes = hashes
        cdef uint32_t* slots = <uint32_t*>calloc(size, sizeof(uint32_t))
        if slots == NULL:
            raise MemoryError
        free(self.slots)
        self.slots, self.mask, self.room = slots, size - 1, room
        for number in range(self.count):
            prefetch(slots + (hashes[min(number + 16, self.count - 1)].low & self.mask))
            at = hashes[number].low & self.mask
            while slots[at]:
                at = at + 1 & self.mask
            slots[at] = hashes[number].high & ~self.mask | number + 1
        return 0

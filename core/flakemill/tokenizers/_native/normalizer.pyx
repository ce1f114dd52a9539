# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Normalises text by tables. It visits only the characters that they flag, and copies the rest."""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memchr, memcpy

from flakemill._native.characters cimport WHITE, class_of
from flakemill._native.intrinsics cimport items_of, load64, lowest_bit
from flakemill._native.texts cimport TEXT_END
from flakemill.tokenizers._native.utf8 cimport (
    between, close_text, copy_over, free_text, make_room, point_at, previous, size_at
)


cpdef enum Form:
    BERT
    NFC
    CHARSMAP


cpdef enum Flag:
    VISITED = 1
    REPLACED = 2
    SPACED = 4  # gets a space on each side
    JOINS = 8  # is looked at together with the character before it
    SETTLED = 16  # under NFC, a mark that stays as it is unless it is out of order
    VANISHES = 32  # is removed, and lets the marks on its two sides meet


cdef enum:
    SIZE_BITS = 7  # of a span, below the place in the pool
    MOST_WRITTEN = (1 << SIZE_BITS) + 2  # for one character
    NOT_FOUND = -1


include "marks.pxi"
include "graphemes.pxi"
include "spaces.pxi"


cdef inline void put_span(const Rules* rules, uint32_t span, Text* out) noexcept nogil:
    copy_over(out.data + out.size, rules.pool + (span >> SIZE_BITS), span & (1 << SIZE_BITS) - 1, 0)
    out.size += span & (1 << SIZE_BITS) - 1


cdef inline const uint8_t* put_character(const Rules* rules, const uint8_t* at, Text* out) noexcept nogil:
    """Writes what the character becomes on its own, and returns its end."""
    cdef uint32_t point = point_at(at)
    cdef size_t size = size_at(at), spaced = rules.flags[point] & SPACED != 0
    out.data[out.size] = c' '
    out.size += spaced
    if rules.flags[point] & REPLACED:
        put_span(rules, rules.spans[point], out)
    else:
        memcpy(out.data + out.size, at, 4)
        out.size += size
    out.data[out.size] = c' '
    out.size += spaced
    return at + size


cdef Py_ssize_t look_up(const Rules* rules, uint64_t key) noexcept nogil:
    cdef size_t low = 0, count = rules.key_count
    while count > 1:
        low += count // 2 if rules.keys[low + count // 2] <= key else 0
        count -= count // 2
    return <Py_ssize_t>rules.values[low] if count and rules.keys[low] == key else NOT_FOUND


cdef inline const uint8_t* rewrite(const Rules* rules, const uint8_t* at, Text* out) noexcept nogil:
    """Writes one character or more, and returns where they end, or NULL."""
    if rules.form == CHARSMAP:
        return put_grapheme(rules, at, out)
    if rules.form == NFC or rules.flags[point_at(at)] & JOINS:
        return put_marks(rules, at, out)
    return put_character(rules, at, out)


cdef inline const uint8_t* start_of(
    const Rules* rules, const uint8_t* at, const uint8_t* done
) noexcept nogil:
    """The first character that one that JOINS can affect."""
    while at > done and (at - 1)[0] != TEXT_END:
        at = previous(at)
        if rules.form != NFC or not rules.flags[point_at(at)] & JOINS:
            break
    return at


cdef bint normalize(const Rules* rules, const Text* source, Text* out) noexcept nogil:
    cdef const uint8_t* group = source.data
    cdef const uint8_t* end = source.data + source.size
    cdef const uint8_t* done = source.data
    cdef const uint8_t* at
    cdef const uint8_t* start
    cdef const uint8_t* flags = rules.flags
    cdef uint64_t unusual
    cdef uint32_t point
    out.size = 0
    while group < end:
        unusual = between(group, 0, 0x1F) | between(group, 0x7F, 0x7F) | between(group, 0xC2, 0xF4)
        while unusual:
            at = group + lowest_bit(unusual)
            unusual &= unusual - 1
            point = point_at(at)
            if not flags[point] & VISITED or at < done:
                continue
            if flags[point] & SETTLED and rules.kinds[point_at(previous(at))] <= rules.kinds[point]:
                continue
            start = start_of(rules, at, done) if flags[point] & JOINS else at
            if not make_room(out, start - done + 2 * MOST_WRITTEN):
                return False
            copy_over(out.data + out.size, done, start - done, rules.to_lower)
            out.size += start - done
            done = start
            while done <= at:
                done = rewrite(rules, done, out)
                if done == NULL:
                    return False
        group += 64
    if not make_room(out, end - done):
        return False
    copy_over(out.data + out.size, done, end - done, rules.to_lower)
    out.size += end - done
    close_text(out)
    return True


@cython.final
cdef class Normalizer:
    """Runs the `Tables` of normalizing/rules.py, which it trusts."""

    def __cinit__(self, tables):
        self.tables = tables
        self.rules = Rules(
            tables.form,
            0x20 if tables.lowers_ascii else 0,
            <uint8_t*>items_of(tables.flags),
            <uint8_t*>items_of(tables.kinds),
            <uint32_t*>items_of(tables.spans),
            <uint8_t*>items_of(tables.pool),
            <uint64_t*>items_of(tables.keys),
            <uint32_t*>items_of(tables.values),
            len(tables.keys),
        )

    def __call__(self, text):
        cdef bytes data = str.encode(text)
        cdef Text source = Text(NULL, 0, 0), out = Text(NULL, 0, 0)
        try:
            if not make_room(&source, len(data)):
                raise MemoryError
            source.size = len(data)
            memcpy(source.data, <const char*>data, source.size)
            close_text(&source)
            if not normalize(&self.rules, &source, &out):
                raise MemoryError
            return PyUnicode_DecodeUTF8(<char*>out.data, out.size, NULL)
        finally:
            free_text(&source)
            free_text(&out)

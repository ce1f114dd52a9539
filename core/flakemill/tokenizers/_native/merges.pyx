# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Merges a word's bytes or characters: the pair of lowest rank first, and of equal pairs the leftmost."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset

from flakemill._native.characters cimport is_utf8, read_character
from flakemill._native.intrinsics cimport (
    acquire, claim, interrupted, items_of, least_of_16, load16, lowest_bit, prefetch
)
from flakemill._native.texts cimport NO_MEMORY, OK, STOPPED
from flakemill.tokenizers._native.utf8 cimport END_POINT, PAIR_BITS, pair_at, point_at, size_at

import numpy as np

from flakemill.errors import FormatError

include "first_symbols.pxi"
include "short_words.pxi"
include "long_words.pxi"

cdef enum:
    MAX_BUCKET = 32

cdef uint64_t EMPTY = ~0ULL


cdef struct Merge:
    int64_t left, right, result


cdef inline uint64_t pair_of(uint64_t left, uint64_t right) noexcept nogil:
    return left << ID_BITS | right


cdef inline size_t entry_index(const MergeTable* table, uint64_t hashed, uint64_t pilot) noexcept nogil:
    return (hashed ^ pilot) * 0xD6E8FEB86659FD93ULL >> table.entry_shift


cdef inline const uint64_t* entry_of(const MergeTable* table, uint64_t pair) noexcept nogil:
    cdef uint64_t hashed = pair * table.multiplier
    return table.entries + entry_index(table, hashed, table.pilots[hashed >> table.bucket_shift])


cdef inline uint32_t rank_in(uint64_t entry, uint64_t pair) noexcept nogil:
    # Arithmetic, because a branch here would be mispredicted half of the time.
    return (entry | -<uint64_t>(entry >> ID_BITS != pair)) & NO_ID


cdef inline uint32_t rank_of(const MergeTable* table, uint32_t left, uint32_t right) noexcept nogil:
    return rank_in(entry_of(table, pair_of(left, right))[0], pair_of(left, right))


cdef bint should_stop(Alarm* alarm) noexcept nogil:
    if alarm.listens and not alarm.raised and interrupted(&alarm.due):
        alarm.raised = True
        claim(alarm.status, STOPPED)
    return acquire(alarm.status) != OK


cdef void* zeroed(size_t count, size_t size) except NULL:
    cdef void* memory = calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef bint joins(bytes left, bytes right, bytes result) noexcept:
    cdef Py_ssize_t split = PyBytes_GET_SIZE(left), rest = PyBytes_GET_SIZE(right)
    return (
        split > 0 and rest > 0 and PyBytes_GET_SIZE(result) == split + rest
        and memcmp(PyBytes_AS_STRING(result), PyBytes_AS_STRING(left), split) == 0
        and memcmp(PyBytes_AS_STRING(result) + split, PyBytes_AS_STRING(right), rest) == 0
    )


@cython.final
cdef class Merges:
    """The merge table. Nothing changes it once it is built.

    Words start as bytes, unless there is a way to write a character that has no token: as the `byte_ids` of
    its bytes, or as `unknown`, of which `fuse_unknown` makes one for a whole stretch.
    """

    def __cinit__(
        self, list tokens not None, merges, special, *, byte_ids=None, unknown=None, bint fuse_unknown=False
    ):
        checked, scratch = checked_rows(tokens, merges), np.empty(len(merges), np.uint64)
        cdef const Merge* rows = <const Merge*>items_of(checked)
        cdef uint64_t* wanted = <uint64_t*>items_of(scratch)
        cdef size_t count = min(len(checked), len(scratch)), rank, i, both
        cdef MergeTable* table = &self.table
        cdef bytes left, right
        cdef uint32_t first, second
        cdef int bits = 4

        for i in range(256):
            table.byte_ids[i] = NO_ID
        for i in range(<size_t>len(tokens)):
            left = tokens[i]
            if len(left) == 1 and i not in special:
                table.byte_ids[<uint8_t>left[0]] = i

        table.results = <uint32_t*>zeroed(count, sizeof(uint32_t))
        memset(table.can_cut, True, 65536)
        for rank in range(count):
            left, right = tokens[rows[rank].left], tokens[rows[rank].right]
            if not joins(left, right, tokens[rows[rank].result]):
                result = tokens[rows[rank].result]
                raise FormatError(f"merge {rank} joins {left!r} and {right!r} into {result!r}")
            table.results[rank] = rows[rank].result
            table.can_cut[<uint8_t>left[len(left) - 1] | <uint8_t>right[0] << 8] = False
            wanted[rank] = pair_of(rows[rank].left, rows[rank].right) << ID_BITS | rank

        while 5 * count > 4ULL << bits:
            bits += 1
        table.multiplier = 0x9E3779B97F4A7C15ULL
        while not self.place(wanted, count, bits):
            table.multiplier = table.multiplier * 0x5851F42D4C957F2DULL + 2

        if byte_ids is not None or unknown is not None:
            if byte_ids is not None:
                table.byte_ids = byte_ids
            table.unknown = NO_ID if unknown is None else unknown
            table.fuses_unknown = fuse_unknown and unknown is not None
            index_characters(table, tokens, special)
            if not table.fuses_unknown:
                index_pairs(table, tokens, rows, count)
            return

        table.byte_pair_ranks = <uint32_t*>zeroed(65536, sizeof(uint32_t))
        for both in range(65536):
            first, second = table.byte_ids[both & 0xFF], table.byte_ids[both >> 8]
            table.byte_pair_ranks[both] = rank_of(table, first, second)
            if first == NO_ID or second == NO_ID:
                table.can_cut[both] = False  # dropping a byte makes neighbours of those around it
        index_shortcuts(table, tokens, rows, count)

    def __dealloc__(self):
        free(self.table.entries)
        free(self.table.pilots)
        free(self.table.results)
        free(self.table.byte_pair_ranks)
        free(self.table.shortcuts)
        free(self.table.takes_part[0])
        free(self.table.character_ids)
        free(self.table.joined_pairs)

    cdef int place(self, const uint64_t* wanted, size_t count, int bits) except -1:
        """Give each bucket a pilot that sends its pairs to free entries. False if one has none."""
        cdef MergeTable* table = &self.table
        cdef size_t buckets = 1ULL << (bits - 2), bucket, size, rank, link
        # Each bucket is a linked list of ranks, counted from 1.
        lists, bucket_sizes = np.zeros(buckets + count + 1, np.uint32), np.zeros(buckets, np.uint8)
        cdef uint32_t* heads = <uint32_t*>items_of(lists)
        cdef uint32_t* links = heads + buckets
        cdef uint8_t* sizes = <uint8_t*>items_of(bucket_sizes)
        cdef uint64_t[MAX_BUCKET] members
        free(table.entries)
        free(table.pilots)
        table.entries, table.pilots = NULL, NULL
        table.entries = <uint64_t*>zeroed(1ULL << bits, sizeof(uint64_t))
        table.pilots = <uint16_t*>zeroed(buckets, sizeof(uint16_t))
        table.entry_shift, table.bucket_shift = 64 - bits, 66 - bits
        memset(table.entries, 0xFF, sizeof(uint64_t) << bits)

        for rank in range(count, 0, -1):  # of a pair that is listed twice, the later rank counts
            bucket = (wanted[rank - 1] >> ID_BITS) * table.multiplier >> table.bucket_shift
            link = heads[bucket]
            while link and (wanted[link - 1] ^ wanted[rank - 1]) >> ID_BITS:
                link = links[link]
            if link == 0:
                if sizes[bucket] == MAX_BUCKET:
                    return False
                sizes[bucket] += 1
                links[rank] = heads[bucket]
                heads[bucket] = rank

        # The fullest buckets choose first, while there is most room.
        by_size = np.argsort(~bucket_sizes, kind="stable")
        cdef const Py_ssize_t* order = <const Py_ssize_t*>items_of(by_size)
        for rank in range(buckets):
            bucket = order[rank]
            link = heads[bucket]
            for size in range(sizes[bucket]):
                members[size] = wanted[link - 1]
                link = links[link]
            if not place_bucket(table, members, sizes[bucket], table.pilots + bucket):
                return False
        return True


cdef bint place_bucket(MergeTable* table, const uint64_t* members, size_t size, uint16_t* found) noexcept:
    cdef size_t[MAX_BUCKET] taken
    cdef size_t pilot, placed, i
    for pilot in range(65536):
        placed = 0
        while placed < size:
            taken[placed] = entry_index(table, (members[placed] >> ID_BITS) * table.multiplier, pilot)
            if table.entries[taken[placed]] != EMPTY:
                break
            table.entries[taken[placed]] = members[placed]
            placed += 1
        if placed == size:
            found[0] = pilot
            return True
        for i in range(placed):
            table.entries[taken[i]] = EMPTY
    return False


cdef object checked_rows(list tokens, object merges):
    if max(len(tokens), len(merges)) >= NO_ID:
        raise FormatError(f"a vocabulary can have at most {NO_ID - 1:,} tokens, and as many merges")
    for token in tokens:
        if type(token) is not bytes:
            raise FormatError(f"the token {token!r} is not bytes")
    try:
        rows = np.array(merges, np.int64, order="C").reshape(len(merges), 3)
    except (TypeError, ValueError, OverflowError):
        raise FormatError("each merge must be three ids: left, right and result") from None
    if rows.size and not 0 <= rows.min() <= rows.max() < len(tokens):
        rank = np.flatnonzero(((rows < 0) | (rows >= len(tokens))).any(axis=1))[0]
        raise FormatError(f"merge {rank}, {rows[rank].tolist()}, names an id that the vocabulary lacks")
    return rows

# Byte-pair encoding of single words.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t


cdef enum:
    ID_BITS = 21  # two ids and a rank fit 64 bits
    NO_ID = (1 << ID_BITS) - 1  # also the rank of a pair that does not merge
    SHORT_WORD = 128  # bytes; a multiple of 16
    GROUP = 32  # short words that are merged side by side


# A character of two or three bytes that merges make one token of, and the highest rank among those.
cdef struct Shortcut:
    uint32_t id, rank


cdef struct MergeTable:
    # A perfect hash of the pairs: the pilot of a pair's bucket chooses its entry, so nothing is probed.
    uint64_t* entries  # left id, right id, rank
    uint16_t* pilots
    uint64_t multiplier
    int bucket_shift, entry_shift
    uint32_t* results  # by rank
    uint32_t* byte_pair_ranks  # by two bytes, as load16() reads them
    uint32_t[256] byte_ids
    uint8_t[65536] can_cut  # by two bytes: no merge joins a token ending in one to one starting in the other
    Shortcut* shortcuts  # by code point; the rank is NO_ID where there is none
    # By the two bytes where characters meet: the lowest rank at which a merge across them takes only a part
    # of the first character, and of the second.
    uint32_t* takes_part[2]
    # For a model that starts from characters and not from bytes; else NULL.
    uint32_t* character_ids  # by code point, plus one
    uint8_t* joined_pairs  # a bitmap by pair_at(); NULL if words must not be cut
    uint32_t unknown  # the id of a character that has none, or NO_ID to use byte_ids
    bint fuses_unknown


# Lets one thread end the work of all, and long loops hear Ctrl-C.
cdef struct Alarm:
    uint64_t* status  # shared; OK while the work should go on
    double due
    bint listens  # this thread runs Python's signal handlers
    bint raised  # one of them left an exception


cdef struct ShortWord:
    const uint8_t* data  # with one more byte that can be read
    size_t size, count  # a word whose count is not 0 has its ids already
    uint32_t[SHORT_WORD] ids


cdef class Merges:
    cdef MergeTable table

    cdef int place(self, const uint64_t* wanted, size_t count, int bits) except -1


cdef bint should_stop(Alarm* alarm) noexcept nogil
# Sets each word's ids and count.
cdef void merge_group(const MergeTable* table, ShortWord* words, size_t count) noexcept nogil
# Writes at most `size` ids and returns their number, or -1 after setting the alarm's status.
cdef Py_ssize_t merge_long(
    const MergeTable* table, const uint8_t* word, size_t size, uint32_t* ids, Alarm* alarm
) noexcept nogil

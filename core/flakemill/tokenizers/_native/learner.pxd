# Learns merges from distinct words and their counts.
#
# The words lie end to end, one cell for each byte. The first cell of a token names the pair that the token
# makes with the next one, and every pair lists the cells where it stood when it was made. So a merge visits
# only its own occurrences, however long their words are, and looks nothing up in a hash table.
#
# A pair gains occurrences only during the merge that makes its newer token. From then on its count can only
# fall, so its list never grows, and a stale count in the heap is an upper bound.

from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef struct Cell:
    uint32_t pair  # or WORD_END for a word's last token, or INSIDE for a token's later cells
    uint32_t weight  # the word's count; in the last of a token's later cells, the distance to its first


cdef struct Pair:
    uint64_t count
    size_t first  # its cells are places[first:first + size], ascending; some may hold another pair by now
    uint32_t size  # 0 once the pair is out of the running
    uint32_t left
    uint32_t right


cdef struct Token:
    uint32_t start  # it is spelt text[start:start + length]
    uint32_t length
    uint32_t left_length
    # The pairs that this token last made with a newer token after it and before it.
    uint32_t pair_as_left
    uint32_t pair_as_right


cdef struct Candidate:
    uint64_t count
    uint64_t order  # the left id and then the right id, which decide ties
    uint32_t pair


cdef struct Sighting:
    uint32_t pair
    uint32_t place


cdef class Learner:
    cdef uint8_t* text
    cdef Cell* cells
    cdef size_t cell_count, cell_capacity
    cdef Token* tokens
    cdef size_t token_count, token_capacity
    cdef Pair* pairs
    cdef size_t pair_count, pair_capacity
    cdef uint32_t* places
    cdef size_t place_count, place_capacity
    cdef Sighting* sightings  # of new pairs, during one merge
    cdef size_t sighting_count, sighting_capacity
    cdef Candidate* heap  # every pair in the running whose count is `floor` or more
    cdef size_t heap_count, heap_capacity
    cdef uint64_t floor, min_freq
    cdef size_t unpolled_work
    cdef object progress
    cdef const uint8_t* reserved  # tokens that no merge may make, each followed by 0xFF
    cdef size_t reserved_size

    # Call add_word() for each word, within the `size` given to the constructor, and then learn() once.
    cdef int add_word(self, const uint8_t* word, size_t length, uint32_t count) except -1 nogil
    cdef list learn(self, size_t limit, uint64_t min_freq, object reserved, object progress)
    cdef int poll(self, size_t work) except -1 nogil

    cdef int index_byte_pairs(self) except -1 nogil
    cdef int next_pair(self, uint32_t* best) except -1 nogil
    cdef int push(self, uint32_t pair) except -1 nogil
    cdef int merge(self, uint32_t pair) except -1 nogil
    cdef uint32_t sight(
        self, uint32_t* known, size_t first_new, uint32_t left, uint32_t right, uint32_t place
    ) noexcept nogil
    cdef int index_new_pairs(self, size_t first_new) except -1 nogil
    cdef bint is_reserved(self, size_t start, size_t length) noexcept nogil


# Grows a malloc'ed array to hold at least `count` items. False if memory has run out.
cdef bint reserve(void* array, size_t* capacity, size_t count, size_t item_size) noexcept nogil

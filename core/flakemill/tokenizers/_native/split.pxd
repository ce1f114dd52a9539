# Splits blocks of text into words, as the patterns' regular expressions would.

from libc.stdint cimport uint8_t, uint32_t

from flakemill._native.texts cimport Block


cdef enum Pattern:
    GPT2
    GPT2_DIGITS
    LLAMA3
    QWEN2


# One thread's buffers, reused from block to block. Start with all fields zero; end with free_words().
# Word i is data[starts[i]:starts[i + 1]], for i < count. After each text comes a word that is the one
# byte TEXT_END. The 64 bytes after the last word can be read.
cdef struct Words:
    uint8_t* data
    uint32_t* starts
    Py_ssize_t count
    Py_ssize_t size  # of data, in bytes
    Py_ssize_t capacity
    uint8_t* memory
    # The encoder's: if set, words are also cut before a non-ASCII character wherever this table allows.
    const uint8_t* can_cut


cdef int pattern_named(str name) except -1
# Returns OK, BAD_TEXT or NO_MEMORY.
cdef int split_block(const Block* block, int pattern, bint prefix_space, Words* words) noexcept nogil
cdef void free_words(Words* words) noexcept nogil

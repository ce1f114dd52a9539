# Splits blocks of text into words, as the patterns' regular expressions would.

from libc.stdint cimport uint8_t, uint32_t

from flakemill._native.texts cimport Block
from flakemill.tokenizers._native.utf8 cimport Text


cdef enum Pattern:
    GPT2
    GPT2_DIGITS
    LLAMA3
    QWEN2
    O200K
    TEKKEN
    DEEPSEEK
    BERT
    METASPACE
    UNSPLIT


# One thread's buffers, reused from block to block. Start with all fields zero; end with free_words().
# Word i is text.data[starts[i]:starts[i + 1]], for i < count. After each text comes a word that is the
# one byte TEXT_END. The 64 bytes after the last word can be read.
cdef struct Words:
    Text text
    uint32_t* starts
    Py_ssize_t count
    size_t capacity
    uint8_t* memory
    # The encoder's: if set, words are also cut before a non-ASCII character wherever this table allows.
    const uint8_t* can_cut
    # The same for METASPACE and UNSPLIT, between any two characters whose pair_at() is not in this bitmap.
    const uint8_t* joined_pairs


cdef int pattern_named(str name) except -1
# What read_batches() needs to cut long texts between this pattern's words.
cdef bytes cut_after(int pattern)
# These return OK, BAD_TEXT or NO_MEMORY. The third does what the first two do.
cdef int read_block(const Block* block, bint prefix_space, Text* text) noexcept nogil
cdef int split_text(int pattern, Words* words) noexcept nogil
cdef int split_block(const Block* block, int pattern, Words* words) noexcept nogil
cdef void free_words(Words* words) noexcept nogil

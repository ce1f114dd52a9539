# The models that look a word's pieces up in a trie: WordPiece and Unigram.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from flakemill.tokenizers._native.merges cimport Alarm, ShortWord


# A string that some token starts with.
cdef struct Node:
    uint64_t key  # its parent and its last character, then a filter of the characters that can follow
    double score  # minus infinity unless it is a token; WordPiece, which has no scores, keeps the id here


cdef struct PieceTable:
    Node* nodes
    uint32_t* ids  # by node
    int bits
    uint32_t unknown
    bint scored  # Unigram
    double unknown_score
    bint has_bytes  # and then an unknown stretch is spelt out
    uint32_t[256] byte_ids
    uint8_t[8192] occurring  # a bitmap of the tokens' characters, by their low 16 bits
    size_t longest_word  # for WordPiece, in characters


cdef class Pieces:
    cdef PieceTable table

    cdef bint fill(self, list tokens, bytes prefix, const double* scores, int bits) except -1


# The end of the longest token that starts here, with its id; or NULL.
cdef const uint8_t* longest_token(
    const PieceTable* table, const uint8_t* at, const uint8_t* end, uint32_t* id
) noexcept nogil
# Sets each word's ids and count.
cdef void word_pieces_of_group(const PieceTable* table, ShortWord* words, size_t count) noexcept nogil
# Writes at most `size` ids and returns their number, or -1 after setting the alarm's status.
cdef Py_ssize_t encode_pieces(
    const PieceTable* table, const uint8_t* word, size_t size, uint32_t* ids, Alarm* alarm
) noexcept nogil

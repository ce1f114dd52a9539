# The stages that rewrite text before it is split.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from flakemill.tokenizers._native.utf8 cimport Text


# Tables by code point; normalizing/rules.py fills and describes them.
cdef struct Rules:
    int form
    uint8_t to_lower  # what is added to A to Z
    const uint8_t* flags
    const uint8_t* kinds
    const uint32_t* spans
    const uint8_t* pool
    const uint64_t* keys
    const uint32_t* values
    size_t key_count


# What SentencePiece does with spaces; the fields are those of normalizing/spacing.py.
cdef struct Spacing:
    bint strip_left, strip_right, collapse, prepend, drop_white, mark_first, mark_later


cdef class Normalizer:
    cdef Rules rules
    cdef object tables


# Both return False if memory runs out.
cdef bint normalize(const Rules* rules, const Text* source, Text* out) noexcept nogil
# `opens` says that the first text starts here. `added` is as in encoder.pyx.
cdef bint mark_spaces(
    const Spacing* spacing, const Text* source, bint opens, const uint32_t* added, Text* out
) noexcept nogil

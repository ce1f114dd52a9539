# Texts, read where they lie and grouped into blocks that a thread can take without the GIL.

from libc.stdint cimport uint8_t, uint32_t


cdef enum:
    TEXT_END = 0xFF  # follows each text in a block; no UTF-8 holds this byte
    BLOCK_UNITS = 16384  # a block of about this size stays in the processor's cache through all stages
    # What the functions that run without the GIL return.
    OK = 0
    BAD_TEXT = 1
    NO_MEMORY = 2
    STOPPED = 3

# How a text is stored.
cdef enum:
    ASCII
    LATIN1
    UCS2
    UCS4
    UTF8  # from Arrow, and not yet checked


# A text, or a part of a long one that starts and ends between words.
cdef struct Piece:
    const void* data
    uint32_t length  # in code units
    uint8_t form
    uint8_t first
    uint8_t last


cdef struct Block:
    const Piece* pieces
    Py_ssize_t piece_count
    Py_ssize_t first_text  # the index, in its batch, of the text of pieces[0]
    Py_ssize_t text_ends  # how many texts end here
    Py_ssize_t max_bytes  # no less than write_block() writes


cdef class TextBatch:
    cdef readonly Py_ssize_t count  # texts
    cdef readonly Py_ssize_t size  # code units, which is about the size in bytes
    cdef readonly Py_ssize_t block_count
    cdef Block* blocks
    cdef Piece* pieces
    cdef Py_ssize_t piece_count, piece_capacity
    cdef list owners  # whatever keeps the pieces' memory alive
    cdef dict subclassed  # the texts that are not exactly str, by index
    cdef list labels  # (index here, name of the collection, index there), for error messages
    cdef bytes cut_after  # see read_batches()

    cdef int add(self, const void* data, Py_ssize_t length, int form) except -1
    cdef int add_piece(self, const void* data, Py_ssize_t length, int form, bint first, bint last) except -1
    cdef int seal(self) except -1
    cdef object read(self, const Piece* piece)
    cdef str name(self, Py_ssize_t index)
    # Raises the error for a status other than OK. For BAD_TEXT it names the batch's first bad text.
    cdef int fail(self, int status) except -1


cdef int form_of(object text) except -1
cdef int refuse_text(object text, str name) except -1
# Writes the block as UTF-8 with TEXT_END after each text. Returns the size, or -1 for text that is not
# Unicode. `out` needs 64 bytes to spare.
cdef Py_ssize_t write_block(const Block* block, bint prefix_space, uint8_t* out) noexcept nogil


cdef inline Py_ssize_t max_bytes_of(const Piece* piece) noexcept nogil:
    """With a prefix space and TEXT_END."""
    return <Py_ssize_t>piece.length * (1 if piece.form == UTF8 else piece.form + 1) + 2

# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Reads strings and Arrow columns in place, and cuts them into blocks."""

cimport cython
from cpython.unicode cimport PyUnicode_Check, PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport int64_t, uint16_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memchr, memcpy

from flakemill._native.characters cimport (
    LETTER, NUMBER, SPACE, WHITE, class_of, is_utf8, read_character, to_utf8
)
from flakemill._native.intrinsics cimport items_of

import reprlib
from bisect import bisect_right
from collections.abc import Mapping
from operator import itemgetter

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill._native.columns import column_strings


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    int __Pyx_PyUnicode_READY(object text) except -1
    object PyUnicode_FromKindAndData(int kind, const void* data, Py_ssize_t length)


cdef enum:
    MAX_PIECE = 1 << 27  # a piece is worked on whole, at up to 20 bytes of memory for each of its own
    MAX_BATCH_TEXTS = 1 << 20


cdef inline int width_of(int form) noexcept nogil:
    return 4 if form == UCS4 else 2 if form == UCS2 else 1


cdef int form_of(object text) except -1:
    __Pyx_PyUnicode_READY(text)
    if PyUnicode_IS_ASCII(text):
        return ASCII
    return LATIN1 if PyUnicode_KIND(text) == 1 else UCS2 if PyUnicode_KIND(text) == 2 else UCS4


cdef Py_ssize_t write_block(const Block* block, bint prefix_space, uint8_t* out) noexcept nogil:
    cdef uint8_t* start = out
    cdef const Piece* piece
    cdef Py_ssize_t i
    for i in range(block.piece_count):
        piece = block.pieces + i
        if piece.length:
            if prefix_space and piece.first and unit_at(piece.data, piece.form, 0) != c' ':
                out[0] = c' '
                out += 1
            if piece.form == ASCII or piece.form == UTF8:
                memcpy(out, piece.data, piece.length)
                if piece.form == UTF8 and not is_utf8(out, piece.length):
                    return -1
                out += piece.length
            else:
                out = to_utf8(piece.data, width_of(piece.form), piece.length, out)
                if out == NULL:
                    return -1
        out[0] = TEXT_END
        out += piece.last
    return out - start


cdef inline uint32_t unit_at(const void* data, int form, Py_ssize_t at) noexcept nogil:
    if form == UCS4:
        return (<const uint32_t*>data)[at]
    return (<const uint16_t*>data)[at] if form == UCS2 else (<const uint8_t*>data)[at]


cdef Py_ssize_t next_cut(const void* data, int form, Py_ssize_t at, Py_ssize_t length) noexcept nogil:
    """The first place after `at` where the two sides can be split apart with no effect on their words.

    Under GPT-2's and Llama 3's patterns that is so where a visible character ends a run of letters, lies at
    either edge of a run of digits, or comes before a space.
    """
    cdef uint8_t before = WHITE, here
    cdef uint32_t point = 0
    cdef int step = 1
    while at < length:
        if form == UTF8:
            step = read_character(<const uint8_t*>data + at, length - at, &point)
        else:
            point = unit_at(data, form, at)
        if step == 0 or point > 0x10FFFF:  # inside a character, or in bad text
            before = WHITE
            at += 1
            continue
        here = class_of[point]
        if not before & WHITE and (before & ~here & LETTER or (before ^ here) & NUMBER or here & SPACE):
            return at
        before = here
        at += step
    return length


cdef Py_ssize_t next_space(const void* data, int form, Py_ssize_t at, Py_ssize_t length, bytes after):
    """The first space from `at` on that follows one of the ASCII characters `after`."""
    cdef uint32_t before
    while at < length:
        if unit_at(data, form, at) == c' ':
            before = unit_at(data, form, at - 1)
            if before < 0x80 and memchr(<const char*>after, before, len(after)) != NULL:
                break
        at += 1
    return at


cdef int refuse_text(object text, str name) except -1:
    """Raise an error unless `text` is a str, or bytes from Arrow, that is valid Unicode."""
    try:
        if isinstance(text, bytes):
            text.decode()
        else:
            str.encode(text)
    except UnicodeDecodeError as error:
        raise InvalidValueError(
            f"{name} is not valid UTF-8: it has the byte 0x{text[error.start]:02x} out of place; "
            "repair or drop that row"
        ) from None
    except UnicodeEncodeError as error:
        raise InvalidValueError(
            f"{name} holds a lone surrogate, U+{ord(text[error.start]):04X} at position {error.start}, "
            "which is not Unicode text; text.encode(errors='replace').decode() replaces it"
        ) from None
    return 0


@cython.final
cdef class TextBatch:
    """Whole texts, in order."""

    def __cinit__(self):
        self.owners = []
        self.subclassed = {}
        self.labels = []

    def __dealloc__(self):
        free(self.pieces)
        free(self.blocks)

    cdef int add(self, const void* data, Py_ssize_t length, int form) except -1:
        cdef const uint8_t* units = <const uint8_t*>data
        cdef Py_ssize_t start = 0, stop, limit
        while length - start > BLOCK_UNITS:
            limit = min(length, start + MAX_PIECE + 1)
            if self.cut_after is None:
                stop = next_cut(data, form, start + BLOCK_UNITS // 2, limit)
            else:
                stop = next_space(data, form, start + BLOCK_UNITS // 2, limit, self.cut_after)
            if stop - start > MAX_PIECE:
                raise InvalidValueError(
                    f"{self.name(self.count)} has a stretch of over {MAX_PIECE:,} characters with no break "
                    "between words; cut it into several texts"
                )
            if stop == length:
                break
            self.add_piece(units + start * width_of(form), stop - start, form, start == 0, False)
            start = stop
        self.add_piece(units + start * width_of(form), length - start, form, start == 0, True)
        self.count += 1
        self.size += length
        return 0

    cdef int add_piece(self, const void* data, Py_ssize_t length, int form, bint first, bint last) except -1:
        cdef Piece* grown
        if self.piece_count == self.piece_capacity:
            grown = <Piece*>realloc(self.pieces, (2 * self.piece_capacity + 64) * sizeof(Piece))
            if grown == NULL:
                raise MemoryError
            self.pieces = grown
            self.piece_capacity = 2 * self.piece_capacity + 64
        self.pieces[self.piece_count] = Piece(data, length, form, first, last)
        self.piece_count += 1
        return 0

    cdef int seal(self) except -1:
        """Pack the pieces into blocks."""
        cdef Py_ssize_t i, units = BLOCK_UNITS, text = 0
        cdef Block* block = NULL
        self.blocks = <Block*>calloc((self.size + self.piece_count) // BLOCK_UNITS + 1, sizeof(Block))
        if self.blocks == NULL:
            raise MemoryError
        for i in range(self.piece_count):
            if units >= BLOCK_UNITS:
                block = self.blocks + self.block_count
                block.pieces = self.pieces + i
                block.first_text = text
                self.block_count += 1
                units = 0
            block.piece_count += 1
            block.max_bytes += max_bytes_of(self.pieces + i)
            block.text_ends += self.pieces[i].last
            units += self.pieces[i].length + 1
            text += self.pieces[i].last
        return 0

    cdef object read(self, const Piece* piece):
        """The whole text that starts with `piece`: a str, or bytes if it is from Arrow."""
        cdef const Piece* last = piece
        cdef Py_ssize_t length = piece.length
        while not last.last:
            last += 1
            length += last.length
        if piece.form == UTF8:
            return (<const char*>piece.data)[:length]
        return PyUnicode_FromKindAndData(width_of(piece.form), piece.data, length)

    def select(self, bytes wanted not None):
        """Yield (index, text) for each text whose flag is set. All must be valid Unicode."""
        cdef Py_ssize_t i, index = 0
        for i in range(self.piece_count):
            if self.pieces[i].first and index < len(wanted) and wanted[index]:
                text = self.subclassed[index] if index in self.subclassed else self.read(self.pieces + i)
                yield index, text.decode() if isinstance(text, bytes) else text
            index += self.pieces[i].last

    cdef str name(self, Py_ssize_t index):
        here, collection, there = self.labels[bisect_right(self.labels, index, key=itemgetter(0)) - 1]
        return f"{collection}[{there + index - here}]"

    cdef int fail(self, int status) except -1:
        cdef Py_ssize_t i, index = 0
        if status == BAD_TEXT:
            for i in range(self.piece_count):
                if self.pieces[i].first:
                    refuse_text(self.read(self.pieces + i), self.name(index))
                    index += 1
            raise InvalidValueError("a text changed while it was being read")
        raise MemoryError


@cython.final
@cython.internal
cdef class Reader:
    """Fills one batch after another."""

    cdef TextBatch batch
    cdef Py_ssize_t size

    cdef inline bint full(self) noexcept:
        return self.batch.size >= self.size or self.batch.count >= MAX_BATCH_TEXTS

    cdef TextBatch take(self):
        cdef TextBatch batch = self.batch
        batch.seal()
        self.batch = TextBatch()
        self.batch.cut_after = batch.cut_after
        return batch

    cdef int label(self, str name, Py_ssize_t index) except -1:
        """Note that the next text is name[index]."""
        self.batch.labels.append((self.batch.count, name, index))
        return 0

    def items(self, texts, str name, bint nested):
        cdef Py_ssize_t index = 0
        cdef int form
        column = column_strings(texts, name)
        if column is not None:
            yield from self.rows(column, name)
            return
        self.label(name, 0)
        for item in texts:
            index += 1
            if PyUnicode_Check(item):
                form = form_of(item)
                self.batch.owners.append(item)
                if type(item) is not str:
                    self.batch.subclassed[self.batch.count] = item
                self.batch.add(PyUnicode_DATA(item), PyUnicode_GET_LENGTH(item), form)
                if not self.full():
                    continue
                yield self.take()
            elif nested and is_collection(item):
                yield from self.items(item, f"{name}[{index - 1}]", False)
            else:
                raise InvalidTypeError(f"{name}[{index - 1}] is {describe(item)}, not a str")
            self.label(name, index)

    def rows(self, column, str name):
        cdef Py_ssize_t first = 0, row, count
        cdef const int64_t* spans
        for strings in column:
            count = strings.spans.shape[1]
            spans = <const int64_t*>items_of(strings.spans)
            row = 0
            while row < count:
                self.label(name, first + row)
                self.batch.owners.append(strings.owner)
                while row < count and not self.full():
                    if spans[count + row] < 0:
                        raise InvalidTypeError(
                            f"{name}[{first + row}] is None (a null), not a str; drop or fill the nulls first"
                        )
                    self.batch.add(<const void*><size_t>spans[row], spans[count + row], UTF8)
                    row += 1
                if self.full():
                    yield self.take()
            first += count


cdef bint is_collection(object value) except -1:
    if isinstance(value, (str, bytes, bytearray, Mapping)):
        return False
    return hasattr(value, "__iter__") or hasattr(value, "__getitem__")


cdef str describe(object value):
    return "None" if value is None else f"{reprlib.repr(value)} ({type(value).__name__})"


def read_batches(texts, *, bint nested=False, Py_ssize_t size=1 << 26, bytes cut_after=None):
    """Yield `texts` as batches of about `size` code units, reading no further ahead than that.

    `texts` is an iterable of str, or a column. With `nested` it may be one str, and its items may be
    iterables or columns themselves. With `cut_after`, a long text is cut into pieces only before a space
    that follows one of those ASCII characters.
    """
    cdef Reader reader = Reader()
    reader.batch = TextBatch()
    reader.batch.cut_after = cut_after
    reader.size = max(size, 1)
    if nested and isinstance(texts, str):
        texts = [texts]
    if not is_collection(texts):
        raise InvalidTypeError(f"texts is {describe(texts)}; pass a list of str, an iterable or a column")
    yield from reader.items(texts, "texts", nested)
    if reader.batch.count:
        yield reader.take()

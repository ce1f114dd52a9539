# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""From ids back to text."""

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy

import operator
import reprlib

import numpy as np

from flakemill.errors import FormatError, InvalidTypeError, OutOfRangeError

ctypedef fused Number:
    uint16_t
    uint32_t
    int32_t
    int64_t

cdef enum:
    STRIDE = 16  # a token up to this long is copied in one move, with whatever follows it
    CHUNK = 512  # ids

cdef object ndarray = np.ndarray


cdef struct Text:
    char* data
    size_t size, capacity


cdef int make_room(Text* text, size_t more) except -1:
    cdef char* grown
    if text.size + more > text.capacity:
        grown = <char*>realloc(text.data, 2 * text.size + more)
        if grown == NULL:
            raise MemoryError
        text.data, text.capacity = grown, 2 * text.size + more
    return 0


cdef int refuse_id(Decoder self, object id, size_t position) except -1:
    last = <Py_ssize_t>self.count - 1
    raise OutOfRangeError(f"ids[{position}] is {id}, but this tokenizer's ids run from 0 to {last}")


cdef int append(
    Decoder self, Text* text, const Number* ids, size_t count, size_t position, bint skip_special
) except -1:
    """Append the tokens of at most CHUNK ids, the first of which is at `position`."""
    cdef const uint32_t* starts = self.starts
    cdef const uint8_t* spellings = self.spellings
    cdef size_t i, id, size, known = self.count
    make_room(text, STRIDE * count)
    cdef char* out = text.data + text.size
    for i in range(count):
        id = <size_t>ids[i]
        if id >= known:
            refuse_id(self, ids[i], position + i)
        if skip_special and self.special[id]:
            continue
        size = starts[id + 1] - starts[id]
        if size <= STRIDE:
            memcpy(out, spellings + starts[id], STRIDE)
        else:
            text.size = out - text.data
            make_room(text, size + STRIDE * count)
            out = text.data + text.size
            memcpy(out, spellings + starts[id], size)
        out += size
    text.size = out - text.data
    return PyErr_CheckSignals() if count == CHUNK else 0


cdef int append_objects(Decoder self, Text* text, object ids, bint skip_special) except -1:
    cdef int64_t[CHUNK] chunk
    cdef size_t count = 0, position = 0
    cdef int overflow = 0
    if type(ids) is not list and (isinstance(ids, (str, bytes)) or not np.iterable(ids)):
        raise InvalidTypeError(f"ids is {reprlib.repr(ids)}; pass a list or an array of token ids")
    for id in ids:
        if not PyLong_CheckExact(id):
            try:
                id = operator.index(id)
            except TypeError:
                raise InvalidTypeError(f"ids[{position + count}] is {reprlib.repr(id)}, not an int") from None
        chunk[count] = PyLong_AsLongLongAndOverflow(id, &overflow)
        if overflow:
            refuse_id(self, "beyond 64 bits", position + count)
        count += 1
        if count == CHUNK:
            append(self, text, &chunk[0], count, position, skip_special)
            position += count
            count = 0
    return append(self, text, &chunk[0], count, position, skip_special)


cdef bint append_array(Decoder self, Text* text, object ids, bint skip_special) except -1:
    """False, with nothing done, for what has to be read item by item."""
    cdef Py_buffer view
    cdef size_t at = 0, count
    if not isinstance(ids, ndarray) or ids.dtype.kind not in "iu":
        return False
    PyObject_GetBuffer(ids, &view, PyBUF_RECORDS_RO)
    try:
        # A format of one letter means native order and alignment.
        if view.ndim != 1 or view.strides[0] != view.itemsize or view.format[0] not in b"HIilq":
            return False
        while at < <size_t>view.shape[0]:
            count = min(view.shape[0] - at, <size_t>CHUNK)
            if view.itemsize == 2:
                append(self, text, <const uint16_t*>view.buf + at, count, at, skip_special)
            elif view.itemsize == 8:
                append(self, text, <const int64_t*>view.buf + at, count, at, skip_special)
            elif view.format[0] == c'I':
                append(self, text, <const uint32_t*>view.buf + at, count, at, skip_special)
            else:
                append(self, text, <const int32_t*>view.buf + at, count, at, skip_special)
            at += count
        return True
    finally:
        PyBuffer_Release(&view)


@cython.final
cdef class Decoder:
    """Each token's bytes, in flat arrays."""

    def __cinit__(self, list tokens not None, special):
        cdef size_t size = 0, i
        cdef bytes token
        for token in tokens:
            size += len(token)
        if size >= 1ULL << 31:
            raise FormatError("a vocabulary's tokens can hold at most 2 GB of text")
        self.count = len(tokens)
        self.spellings = <uint8_t*>calloc(size + STRIDE, 1)
        self.starts = <uint32_t*>calloc(self.count + 1, sizeof(uint32_t))
        self.special = <uint8_t*>calloc(self.count + 1, 1)
        if self.spellings == NULL or self.starts == NULL or self.special == NULL:
            raise MemoryError
        for i in range(self.count):
            token = tokens[i]
            memcpy(self.spellings + self.starts[i], <const char*>token, len(token))
            self.starts[i + 1] = self.starts[i] + len(token)
        for id in special:
            if not 0 <= id < self.count:
                raise FormatError(f"the special token {id} is not in the vocabulary")
            self.special[<size_t>id] = True

    def __dealloc__(self):
        free(self.spellings)
        free(self.starts)
        free(self.special)

    cdef object decode(self, object ids, bint skip_special, bint as_text):
        cdef Text text = Text(NULL, 0, 0)
        try:
            if type(ids) is list or not append_array(self, &text, ids, skip_special):
                append_objects(self, &text, ids, skip_special)
            if text.size == 0:
                return "" if as_text else b""
            return PyUnicode_DecodeUTF8(text.data, text.size, "replace") if as_text else text.data[:text.size]
        finally:
            free(text.data)

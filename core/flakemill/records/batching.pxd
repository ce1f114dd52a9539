cimport cython

from flakemill.records.rows cimport Chunk, Row

cdef Py_ssize_t _BATCH_ROWS, _BATCH_BYTES, _WORTH_A_BATCH


@cython.locals(size=Py_ssize_t)
cdef Py_ssize_t _size_of(value, int depth) except -1
cpdef bint is_record(value) except -1


@cython.final
cdef class Group:
    cdef public Chunk chunk
    cdef public object schema
    cdef public list rows
    cdef public set changed

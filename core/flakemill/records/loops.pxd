cimport cython

from flakemill.records.rows cimport Chunk, Row, Source

cdef unsigned long long _ALL_BITS, _ODD, _OTHER_ODD


@cython.final
cdef class Meter:
    cdef public object tally, kind, name
    cdef public long long total
    cdef public bint recording, is_bound
    cdef object journal
    cdef unsigned long long[::1] cell

    @cython.locals(trace=cython.ulonglong)
    cpdef add(self, Row row)
    cpdef drop(self, Row row, value=*, other=*)


@cython.final
cdef class Seen:
    cdef object _name, _key_of, _keys, _add, _add_in_place, _origins
    cdef public Py_ssize_t count, excluded
    cdef Py_ssize_t _rows

    @cython.locals(first=Py_ssize_t)
    cpdef Py_ssize_t first_with_key_of(self, Row row) except -2

cimport cython


@cython.locals(size=cython.double)
cdef bint _is_spelt_alike(value, int depth) except -1


@cython.final
cdef class LineEncoder:
    cdef public bytearray lines
    cdef object _encode_into

    cpdef bint add_plain(self, record) except -1

cimport cython


cdef bint _appended(record, bytearray lines, encode_into) except -1


@cython.locals(size=cython.double)
cdef bint _is_spelt_alike(value, int depth) except -1

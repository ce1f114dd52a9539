from libc.stdint cimport uint8_t, uint32_t


cdef class Decoder:
    cdef size_t count
    cdef uint8_t* spellings  # all tokens end to end, and 16 bytes to spare
    cdef uint32_t* starts  # by id, and one more
    cdef uint8_t* special  # by id

    cdef object decode(self, object ids, bint skip_special, bint as_text)

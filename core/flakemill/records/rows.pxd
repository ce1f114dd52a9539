cimport cython

cdef object _UNMADE


@cython.final
cdef class Source:
    cdef public object file, options, schema
    cdef public unsigned long long identity
    cdef public bint in_store
    cdef public long long base

    @cython.locals(row=Row)
    cpdef Row row(self, value, long long position)

    @cython.locals(row=Row)
    cpdef Row chunk_row(self, Chunk chunk, Py_ssize_t index, long long position)


@cython.final
cdef class Chunk:
    cdef public object table
    cdef public list names
    cdef public Py_ssize_t size
    cdef public set nested
    cdef public dict columns, in_place

    cpdef list column(self, name)


@cython.final
cdef class Row:
    cdef public object made
    cdef public Source source
    cdef public Chunk chunk
    cdef public dict changes
    cdef public long long position
    cdef public Py_ssize_t index
    cdef public bint borrowed

    cpdef brief_origin(self)
    cdef _id(self)
    cpdef Py_ssize_t packed_origin(self) except -1
    cpdef bint is_made(self) noexcept
    cpdef value(self)
    cpdef part(self, names)
    cpdef field(self, name)
    cpdef note_changes(self, changed)
    cpdef Row with_value(self, value)
    cpdef Row held(self)


cdef _snapshot(value, int depth)
cdef bint _is_same(value, original) except -1

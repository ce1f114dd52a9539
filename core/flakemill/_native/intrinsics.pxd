from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t


cdef extern from "flakemill/_native/intrinsics.h" nogil:
    uint64_t load64 "fm_load64" (const void* at)
    uint32_t load32 "fm_load32" (const void* at)
    uint16_t load16 "fm_load16" (const void* at)
    void store64 "fm_store64" (void* at, uint64_t value)
    void store32 "fm_store32" (void* at, uint32_t value)
    void store16 "fm_store16" (void* at, uint16_t value)

    void prefetch "__builtin_prefetch" (const void* at)
    int lowest_bit "__builtin_ctzll" (uint64_t nonzero)
    int32_t least_of_16 "fm_least_of_16" (const int32_t* values)
    bint unlikely "fm_unlikely" (bint condition)

    uint64_t acquire "fm_acquire" (const uint64_t* at)
    void release "fm_release" (uint64_t* at, uint64_t value)
    uint64_t fetch_add "fm_fetch_add" (uint64_t* at, uint64_t amount)
    bint claim "fm_claim" (uint64_t* at, uint64_t value)

    void prefer_huge_pages "fm_prefer_huge_pages" (void* at, size_t size)
    void* map_table "fm_map_table" (size_t size)
    void unmap_table "fm_unmap_table" (void* at, size_t size)

    bint interrupted "fm_interrupted" (double* due)


cdef extern from "flakemill/_native/intrinsics.h":
    void* items_of "fm_items_of" (object array) except? NULL
    int raise_pending "fm_raise_pending" () except -1

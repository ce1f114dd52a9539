# Part of kernels.pyx: hashes of bytes. They decide results, so they never change.

cdef extern from "flakemill/curation/_native/loops.h" nogil:
    enum: HASHES "FM_HASHES"
    uint64_t scramble "fm_scramble" (uint64_t value)
    void least_products "fm_least_products" (
        bint avx2, const uint64_t* shingles, size_t count, const uint32_t* factors, uint32_t* least
    )
    const uint64_t SEED "0x243F6A8885A308D3ULL"

cdef uint64_t[9] low_bytes = [(1 << 8 * count) - 1 for count in map(int, range(9))]
# Where a hash lies in a table decides no result. As it differs by process, no text can crowd one place.
cdef uint64_t spread = int.from_bytes(os.urandom(8), "little") | 1


cdef inline uint64_t hash_end(uint64_t state, const uint8_t* data, size_t size) noexcept nogil:
    """Take in the last bytes, eight at most. It reads eight."""
    return scramble(state ^ load64(data) & low_bytes[size]) + size


cdef inline uint64_t hash_bytes(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint64_t state = SEED
    while size > 8:
        state = scramble(state ^ load64(data))
        data += 8
        size -= 8
    return hash_end(state, data, size)


cdef inline uint64_t hash_pair(uint64_t first, uint64_t second) noexcept nogil:
    return scramble(first) + second


cdef inline int table_bits(size_t count) noexcept nogil:
    """For a table that `count` entries fill to a half at most."""
    cdef int bits = 4
    while <size_t>1 << bits < 2 * count:
        bits += 1
    return bits


cdef inline size_t slot_of(uint64_t key, int bits) noexcept nogil:
    return key * spread >> 64 - bits

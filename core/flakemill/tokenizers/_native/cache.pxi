# Part of encoder.pyx: the word cache, which all threads share.
#
# A slot is written once and never changed, so readers need no lock. A cache that fills up is replaced by a
# larger or an empty one, and is freed when the last call that uses it returns.

cdef enum:
    KEY_BYTES = 15
    MAX_CACHED_WORD = 512
    MAX_PROBES = 16
    MIN_BITS = 12
    MAX_BITS = 20  # 32 MB of slots and 16 MB of spill
    SLOT_BITS = 5  # a slot has 32 bytes
    SPILL_PER_SLOT = 16
    # Values of a slot's key.high that no key has.
    FREE = 0
    BUSY = 1


# A word of up to 15 bytes is its own key, padded with 0xFF; UTF-8 has no such byte, so that gives its length
# too. A longer word's key is a hash and its length.
cdef extern from "keys.h" nogil:
    ctypedef struct Key "fm_key":
        uint64_t low, high

    Key key_of "fm_key_of" (const uint8_t* word, size_t size)
    uint32_t hash_of "fm_hash_of" (Key key)
    void make_keys "fm_make_keys" (
        bint avx2, const uint8_t* data, const uint32_t* starts, size_t count, int shift, uint32_t mask,
        Key* keys, uint32_t* homes
    )

# A slot's key.high lacks this bit if the ids lie in the spill, so that the hottest loop passes it by.
cdef uint64_t INLINE = 1ULL << 63


# Half a cache line. The value holds seven 16-bit ids or four 32-bit ones, and in its last byte their number.
# If they do not fit, or the word is long, it holds where they start in the spill and their size in bytes.
# There a long word's bytes follow its ids.
cdef struct Slot:
    Key key
    uint64_t[2] value


cdef struct Table:
    Slot* slots
    uint8_t* spill
    size_t mask, spill_size
    uint64_t used, spill_used


cdef inline Key any_key_of(const uint8_t* word, size_t size) noexcept nogil:
    if size <= KEY_BYTES:
        return key_of(word, size)
    cdef uint64_t hashed = load64(word + size - 8)
    cdef size_t at = 0
    while at + 8 < size:
        hashed = (hashed << 29 | hashed >> 35) * 0xD6E8FEB86659FD93ULL + load64(word + at)
        at += 8
    return Key(hashed, size | INLINE)


cdef inline Slot* probe(const Table* table, Key key, bint* found) noexcept nogil:
    """The slot that has `key`, or else the free one where it would go, or else one that is taken."""
    cdef size_t home = hash_of(key) >> (32 - MAX_BITS) & table.mask, step
    cdef Slot* slot = NULL
    cdef uint64_t high
    for step in range(MAX_PROBES):
        slot = table.slots + (home ^ step)  # the second choice is in the same cache line
        high = acquire(&slot.key.high)
        found[0] = high | INLINE == key.high and slot.key.low == key.low
        if found[0] or high == FREE:
            break
    return slot


cdef inline void prefetch_spilled(const Table* table, const Slot* slot) noexcept nogil:
    cdef uint64_t high = acquire(&slot.key.high)
    prefetch(table.spill + (acquire(&slot.value[0]) if BUSY < high < INLINE else 0))


cdef inline bint insert(Table* table, Key key, bint spilled, uint64_t first, uint64_t second) noexcept nogil:
    """Gives up, at no cost but speed, if there is no room or another thread takes the slot first."""
    cdef bint found = False
    cdef Slot* slot = probe(table, key, &found)
    if found or not claim(&slot.key.high, BUSY):
        return False
    slot.key.low = key.low
    slot.value[0] = first
    slot.value[1] = second
    release(&slot.key.high, key.high ^ INLINE if spilled else key.high)
    return True


cdef bint insert_spilled(
    Table* table, Key key, const uint8_t* word, const void* ids, size_t ids_size
) noexcept nogil:
    cdef size_t word_size = key.high ^ INLINE if key.high ^ INLINE <= MAX_CACHED_WORD else 0
    cdef size_t at = fetch_add(&table.spill_used, ids_size + word_size)
    if at + ids_size + word_size > table.spill_size:
        return False
    memcpy(table.spill + at, ids, ids_size)
    memcpy(table.spill + at + ids_size, word, word_size)
    return insert(table, key, True, at, ids_size)


cdef inline bint is_full(const Table* table) noexcept nogil:
    return acquire(&table.used) > table.mask // 8 * 5 or acquire(&table.spill_used) > table.spill_size


@cython.final
@cython.internal
cdef class Cache:
    cdef Table table
    cdef int bits

    def __cinit__(self, int bits):
        self.bits = bits
        self.table.mask = (1ULL << bits) - 1
        self.table.spill_size = <size_t>SPILL_PER_SLOT << bits
        self.table.slots = <Slot*>map_table(sizeof(Slot) << bits)
        self.table.spill = <uint8_t*>malloc(self.table.spill_size)
        if self.table.slots == NULL or self.table.spill == NULL:
            raise MemoryError

    def __dealloc__(self):
        unmap_table(self.table.slots, sizeof(Slot) << self.bits)
        free(self.table.spill)

    cdef Cache fit_for(self, Py_ssize_t size):
        """This cache, or a better one for encoding `size` more bytes."""
        cdef int bits = self.bits + 2 * is_full(&self.table)
        while bits < MAX_BITS and 128LL << bits < size:
            bits += 1
        if bits == self.bits:
            return self
        cdef Cache fresh = Cache(min(bits, MAX_BITS))
        if self.bits < MAX_BITS:
            copy_entries(&self.table, &fresh.table)
        return fresh


cdef void copy_entries(const Table* old, Table* fresh) noexcept nogil:
    cdef const Slot* slot
    cdef const uint8_t* ids
    cdef uint64_t high
    cdef size_t i
    for i in range(old.mask + 1):
        slot = old.slots + i
        high = acquire(&slot.key.high)  # another call may still be filling the old cache
        if high & INLINE:
            fresh.used += insert(fresh, slot.key, False, slot.value[0], slot.value[1])
        elif high > BUSY:
            ids = old.spill + slot.value[0]
            fresh.used += insert_spilled(
                fresh, Key(slot.key.low, high | INLINE), ids + slot.value[1], ids, slot.value[1]
            )

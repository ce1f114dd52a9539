# A hash table from words to their counts. Part of trainer.pyx.

cdef enum:
    KEY_BYTES = 16
    GROUP = 128  # words whose slots are fetched from memory together
    FIRST_BITS = 10
    POLL_SLOTS = 1 << 16  # between looks at Ctrl-C

cdef uint64_t MIX_LOW = 0x9E3779B97F4A7C15, MIX_HIGH = 0xD6E8FEB86659FD93
# KEY_BYTES of 0xFF and as many zeros: a window on this masks the first bytes of a word.
cdef uint8_t[2 * KEY_BYTES] MASKS
memset(MASKS, 0xFF, KEY_BYTES)


# A short word's key is its bytes, inverted and padded with zeros. UTF-8 has no 0xFF, so that also tells the
# length, and the first byte is never zero. A long word's `low` is a hash whose first byte is zero, and its
# `high` is where it lies in the table's spellings. An empty slot has `low` 0.
cdef struct Slot:
    uint64_t low
    uint64_t high
    uint64_t count


# Open addressing, at most half full.
cdef struct Table:
    Slot* slots
    int bits
    size_t used
    uint64_t seed  # differs between tables: pouring one into another in slot order would pile words up
    uint8_t* spellings  # of the long words, each after its length as 64 bits
    size_t spelt, spelling_capacity
    uint64_t stopping  # set by another thread
    double signals_due


cdef inline bint must_stop(Table* table) noexcept nogil:
    return acquire(&table.stopping) or interrupted(&table.signals_due)


cdef inline bint is_long(uint64_t low) noexcept nogil:
    return low & 0xFF == 0


cdef inline size_t home(const Table* table, uint64_t low, uint64_t high) noexcept nogil:
    cdef uint64_t mixed = (low ^ table.seed) * MIX_LOW
    return ((mixed ^ mixed >> 32 ^ high) * MIX_HIGH) >> (64 - table.bits)


cdef inline size_t slot_count(const Table* table) noexcept nogil:
    return <size_t>1 << table.bits if table.slots else 0


cdef inline int make_room(Table* table, size_t more) noexcept nogil:
    return OK if 2 * (table.used + more) <= slot_count(table) else grow(table)


cdef int grow(Table* table) noexcept nogil:
    """After a status other than OK the table is fit only to be freed."""
    cdef Slot* old = table.slots
    cdef size_t i, at, old_count = slot_count(table)
    cdef int status = OK
    # Small tables grow faster, since most corpora outgrow them.
    table.bits = max(<int>FIRST_BITS, table.bits + (2 if table.bits < 18 else 1))
    table.slots = <Slot*>map_table(sizeof(Slot) << table.bits)
    if table.slots == NULL:
        status = NO_MEMORY
    else:
        for i in range(old_count):
            if i % POLL_SLOTS == 0 and must_stop(table):
                status = STOPPED
                break
            if old[i].low:
                at = home(table, old[i].low, 0 if is_long(old[i].low) else old[i].high)
                while table.slots[at].low:
                    at = (at + 1) & (slot_count(table) - 1)
                table.slots[at] = old[i]
    unmap_table(old, old_count * sizeof(Slot))
    return status


cdef void free_table(Table* table) noexcept nogil:
    unmap_table(table.slots, slot_count(table) * sizeof(Slot))
    free(table.spellings)
    memset(table, 0, sizeof(Table))


cdef inline void add_short(
    Table* table, size_t at, uint64_t low, uint64_t high, uint64_t count
) noexcept nogil:
    cdef Slot* slot = &table.slots[at]
    while (slot.low ^ low) | (slot.high ^ high):
        if slot.low == 0:
            slot.low, slot.high = low, high
            table.used += 1
            break
        at = (at + 1) & ((<size_t>1 << table.bits) - 1)
        slot = &table.slots[at]
    slot.count += count


cdef inline uint64_t long_key(const uint8_t* word, size_t length) noexcept nogil:
    cdef uint64_t mixed = length * MIX_LOW
    cdef size_t i
    for i in range((length - 1) // 8):
        mixed = (mixed ^ load64(word + 8 * i)) * MIX_HIGH
        mixed ^= mixed >> 32
    return ((mixed ^ load64(word + length - 8)) * MIX_LOW | 0x100) & ~<uint64_t>0xFF


cdef bint add_long(
    Table* table, size_t at, uint64_t low, const uint8_t* word, uint64_t length, uint64_t count
) noexcept nogil:
    cdef Slot* slot = &table.slots[at]
    cdef uint64_t known_length
    while slot.low:
        if slot.low == low:
            memcpy(&known_length, table.spellings + slot.high, 8)
            if known_length == length and memcmp(table.spellings + slot.high + 8, word, length) == 0:
                slot.count += count
                return True
        at = (at + 1) & (slot_count(table) - 1)
        slot = &table.slots[at]
    if not reserve(&table.spellings, &table.spelling_capacity, table.spelt + 8 + length, 1):
        return False
    memcpy(table.spellings + table.spelt, &length, 8)
    memcpy(table.spellings + table.spelt + 8, word, length)
    slot[0] = Slot(low, table.spelt, count)
    table.spelt += 8 + length
    table.used += 1
    return True


cdef const uint8_t* spell(
    const Table* table, const Slot* slot, uint8_t* scratch, uint64_t* length
) noexcept nogil:
    cdef size_t size = 0
    cdef uint8_t inverted
    if is_long(slot.low):
        memcpy(length, table.spellings + slot.high, 8)
        return table.spellings + slot.high + 8
    while size < KEY_BYTES:
        inverted = <uint8_t>((slot.low if size < 8 else slot.high) >> 8 * (size % 8))
        if inverted == 0:
            break
        scratch[size] = ~inverted
        size += 1
    length[0] = size
    return scratch


cdef int count_words(Table* table, const Words* words) noexcept nogil:
    cdef uint64_t[GROUP] lows, highs
    cdef size_t[GROUP] homes
    cdef const uint32_t* starts
    cdef const uint8_t* word
    cdef size_t i, size, length, done = 0, total = words.count
    cdef int status
    while done < total:
        status = make_room(table, GROUP)
        if status != OK:
            return status
        starts = words.starts + done
        size = min(<size_t>GROUP, total - done)
        for i in range(size):
            word, length = words.text.data + starts[i], starts[i + 1] - starts[i]
            if length <= KEY_BYTES:
                lows[i] = ~load64(word) & load64(MASKS + KEY_BYTES - length)
                highs[i] = ~load64(word + 8) & load64(MASKS + KEY_BYTES - length + 8)
            else:
                lows[i], highs[i] = long_key(word, length), 0
            homes[i] = home(table, lows[i], highs[i])
            prefetch(&table.slots[homes[i]])
            prefetch(&table.slots[homes[i]].count)
        for i in range(size):
            if not is_long(lows[i]):
                add_short(table, homes[i], lows[i], highs[i], 1)
                continue
            word, length = words.text.data + starts[i], starts[i + 1] - starts[i]
            if word[0] != TEXT_END and not add_long(table, homes[i], lows[i], word, length, 1):
                return NO_MEMORY
        done += size
    return STOPPED if must_stop(table) else OK


cdef int pour(const Table* source, Table* table) noexcept nogil:
    cdef const Slot* slot
    cdef const uint8_t* word
    cdef uint64_t length = 0
    cdef size_t i, size = slot_count(source)
    cdef int status
    for i in range(size):
        status = STOPPED if i % POLL_SLOTS == 0 and must_stop(table) else make_room(table, 1)
        if status != OK:
            return status
        slot = &source.slots[min(i + GROUP, size - 1)]
        prefetch(&table.slots[home(table, slot.low, slot.high)])
        slot = &source.slots[i]
        if not is_long(slot.low):
            add_short(table, home(table, slot.low, slot.high), slot.low, slot.high, slot.count)
        elif slot.low:
            word = spell(source, slot, NULL, &length)
            if not add_long(table, home(table, slot.low, 0), slot.low, word, length, slot.count):
                return NO_MEMORY
    return OK

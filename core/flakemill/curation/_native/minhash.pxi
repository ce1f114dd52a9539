# Part of kernels.pyx: MinHash signatures, and the first record that had each band.

cdef enum:
    SHINGLE_WORDS = 5
    BAND_BYTES = 16  # at most

SIGNATURE_SIZE = HASHES
cdef uint32_t[HASHES] factors = [<uint32_t>scramble(scramble(SEED + k)) | 1 for k in range(HASHES)]


cdef inline uint64_t shingle(const uint64_t* keys, size_t count, uint64_t formula) noexcept nogil:
    """Texts with different formulas share no shingle."""
    cdef uint64_t key = formula + keys[0]
    cdef size_t k
    for k in range(1, count):
        key += keys[k] << 11 * k % 64 | keys[k] >> 64 - 11 * k % 64
    return scramble(key) | 0x100000001ULL  # odd halves, as zero would be least for every factor


@cython.final
cdef class Signer(Kernel):
    """A row is a signature: SIGNATURE_SIZE of uint16."""

    def __init__(self):
        self.row_type = "u2", <int>HASHES

    cdef int process(self, Scratch* scratch, Text text, void* row, Text* rewritten) noexcept nogil:
        cdef Words words
        if fold_words(scratch, text, &words):
            return NO_MEMORY
        cdef uint64_t* keys = <uint64_t*>room(scratch, KEYS, 8 * (words.count + 1))
        if keys == NULL:
            return NO_MEMORY
        cdef size_t i, k, count = 0
        cdef uint64_t formula = formula_key(text, &words)
        cdef Run run = Run(0, 0, 0, 0)
        for i in range(words.count):
            keys[i] = hash_bytes(words.letters + words.starts[i], words.starts[i + 1] - words.starts[i])
        if words.count == 0:  # such a text is equal only to itself
            keys[0] = hash_bytes(text.data, text.size)
            keys[0], count = shingle(keys, 1, 0), 1
        elif words.count >= SHINGLE_WORDS and words.weight == WORD * words.count:  # the usual case, faster
            count = words.count - (SHINGLE_WORDS - 1)
            for i in range(count):
                keys[i] = shingle(keys + i, SHINGLE_WORDS, formula)
        else:
            while next_run(&words, SHINGLE_WORDS, &run):
                keys[count] = shingle(keys + run.first, run.end - run.first, formula)
                count += 1
        cdef uint32_t[HASHES] least
        least_products(vectors_in_use(), keys, count, factors, least)
        for k in range(HASHES):
            (<uint16_t*>row)[k] = scramble(least[k]) >> 48
        return OK


cdef inline uint64_t band_key(const uint16_t* signature, size_t band, size_t rows) noexcept nogil:
    cdef uint64_t[2] halves = [0, 0]
    cdef size_t i
    for i in range(rows):
        halves[i // 4] |= <uint64_t>signature[band * rows + i] << 16 * (i % 4)
    return scramble(scramble(SEED ^ halves[0]) ^ halves[1])


cdef struct Slot:
    uint32_t tag  # the top of the key's place, from which a larger table finds its own
    uint32_t entry  # counted from one


@cython.final
cdef class Bands:
    """Remembers the signature of every record that was the first to have some band."""

    cdef size_t width, rows, bands, needed
    cdef uint16_t* signatures
    cdef int64_t* numbers
    cdef Slot* slots  # a table for each band
    cdef size_t entries
    cdef int64_t seen
    cdef int bits

    def __init__(self, size_t width, size_t rows, size_t needed):
        if not 0 < rows <= min(width, <size_t>BAND_BYTES // 2) or width > HASHES:
            raise ValueError("a band does not fit")
        self.width, self.rows, self.bands, self.needed = width, rows, width // rows, needed

    def __dealloc__(self):
        free(self.signatures)
        free(self.numbers)
        free(self.slots)

    def keys(self, signatures, size_t band):
        """What tells this band of each signature from others."""
        cdef const uint16_t* rows = self.rows_of(signatures)
        if band >= self.bands:
            raise ValueError("there is no such band")
        out = np.empty(len(signatures), "u8")
        cdef uint64_t* keys = <uint64_t*>items_of(out)
        cdef size_t i
        for i in range(<size_t>len(out)):
            keys[i] = band_key(rows + i * self.width, band, self.rows)
        return out

    def add(self, signatures):
        """For each, the number of the earliest record that it copies, or -1."""
        cdef const uint16_t* rows = self.rows_of(signatures)
        out = np.empty(len(signatures), "i8")
        cdef int64_t* originals = <int64_t*>items_of(out)
        cdef size_t i
        for i in range(<size_t>len(out)):
            if 4 * self.entries + 4 > <size_t>3 << self.bits:
                self.grow()
            originals[i] = self.add_one(rows + i * self.width)
            self.seen += 1
        return out

    cdef const uint16_t* rows_of(self, signatures) except? NULL:
        if signatures.nbytes != len(signatures) * 2 * self.width:
            raise ValueError("the signatures have another size")
        return <const uint16_t*>items_of(signatures)

    cdef int64_t add_one(self, const uint16_t* signature) noexcept:
        cdef uint64_t[HASHES] keys
        cdef size_t band, at, mask = (<size_t>1 << self.bits) - 1, compared = 0, earliest = self.entries + 1
        cdef uint32_t tag
        cdef Slot* table
        cdef bint is_first = False
        for band in range(self.bands):
            keys[band] = band_key(signature, band, self.rows)
            prefetch(self.slots + (band << self.bits) + slot_of(keys[band], self.bits))
        for band in range(self.bands):
            table = self.slots + (band << self.bits)
            at, tag = slot_of(keys[band], self.bits), slot_of(keys[band], 32)
            while table[at].entry and (
                table[at].tag != tag or band_key(self.stored(table[at].entry), band, self.rows) != keys[band]
            ):
                at = at + 1 & mask
            if not table[at].entry:
                table[at] = Slot(tag, self.entries + 1)
                is_first = True
            elif table[at].entry < earliest and table[at].entry != compared:
                compared = table[at].entry
                if agreement(signature, self.stored(compared), self.width) >= self.needed:
                    earliest = compared
        cdef int64_t original = self.numbers[earliest - 1] if earliest <= self.entries else -1
        if is_first:
            self.numbers[self.entries] = self.seen
            self.entries += 1
            memcpy(self.stored(self.entries), signature, 2 * self.width)
        return original

    cdef inline uint16_t* stored(self, size_t entry) noexcept:
        return self.signatures + (entry - 1) * self.width

    cdef int grow(self) except -1:
        cdef int bits = max(self.bits + 1, 8)
        if bits > 32:
            raise MemoryError
        cdef size_t band, i, at, size = <size_t>1 << bits
        self.signatures = <uint16_t*>enlarged(self.signatures, 2 * self.width * size)
        self.numbers = <int64_t*>enlarged(self.numbers, 8 * size)
        cdef Slot* slots = <Slot*>zeroed(self.bands << bits, sizeof(Slot))
        cdef Slot old
        for band in range(self.bands if self.slots else 0):
            for i in range(<size_t>1 << self.bits):
                old = self.slots[(band << self.bits) + i]
                if old.entry:
                    at = old.tag >> 32 - bits
                    while slots[(band << bits) + at].entry:
                        at = at + 1 & size - 1
                    slots[(band << bits) + at] = old
        free(self.slots)
        self.slots, self.bits = slots, bits
        return 0


cdef inline size_t agreement(const uint16_t* one, const uint16_t* other, size_t width) noexcept nogil:
    cdef uint32_t equal = 0
    cdef size_t i
    for i in range(width):
        equal += one[i] == other[i]
    return equal


cdef void* enlarged(void* memory, size_t size) except NULL:
    memory = realloc(memory, size)
    if memory == NULL:
        raise MemoryError
    return memory

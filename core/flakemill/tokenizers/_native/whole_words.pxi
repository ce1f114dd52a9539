# Part of encoder.pyx: under ignore_merges, a word that is in the vocabulary is that one token.


cdef struct WholeWords:
    uint32_t* entries  # an open-addressed table of ids, each below some bits of its hash; or NULL
    int shift
    const uint8_t* spellings
    const uint32_t* starts


cdef inline uint32_t* whole_entry(
    const WholeWords* whole, uint32_t hashed, const uint8_t* word, size_t size
) noexcept nogil:
    """The entry that holds the word's id, or the empty one where it would go."""
    cdef size_t at = hashed >> whole.shift
    cdef const uint32_t* span
    while whole.entries[at] != NO_ID:
        if not (whole.entries[at] ^ hashed << ID_BITS) >> ID_BITS:
            span = whole.starts + (whole.entries[at] & NO_ID)
            if span[1] - span[0] == size and memcmp(whole.spellings + span[0], word, size) == 0:
                break
        at = (at + 1) & 0xFFFFFFFFU >> whole.shift
    return whole.entries + at


cdef inline uint32_t whole_id(const WholeWords* whole, const uint8_t* word, size_t size) noexcept nogil:
    if whole.entries == NULL:
        return NO_ID
    return whole_entry(whole, hash_of(any_key_of(word, size)), word, size)[0] & NO_ID


cdef void find_whole_words(const WholeWords* whole, ShortWord* words, size_t count) noexcept nogil:
    """Each of a search's three reads is asked for, for all words, before any is waited for."""
    cdef uint32_t[GROUP] hashes, likely
    cdef uint32_t entry
    cdef size_t i
    for i in range(count):
        hashes[i] = hash_of(any_key_of(words[i].data, words[i].size))
        prefetch(whole.entries + (hashes[i] >> whole.shift))
    for i in range(count):
        entry = whole.entries[hashes[i] >> whole.shift]
        likely[i] = 0 if entry == NO_ID or (entry ^ hashes[i] << ID_BITS) >> ID_BITS else entry & NO_ID
        prefetch(whole.starts + likely[i])
    for i in range(count):
        prefetch(whole.spellings + whole.starts[likely[i]])
    for i in range(count):
        words[i].ids[0] = whole_entry(whole, hashes[i], words[i].data, words[i].size)[0] & NO_ID
        words[i].count = words[i].ids[0] != NO_ID


cdef int index_whole_words(WholeWords* whole, Decoder decoder) except -1:
    cdef size_t id, size, bits = (2 * <object>decoder.count + 1).bit_length()
    cdef uint32_t hashed
    cdef const uint8_t* word
    whole.entries = <uint32_t*>malloc(sizeof(uint32_t) << bits)
    if whole.entries == NULL:
        raise MemoryError
    whole.shift, whole.spellings, whole.starts = 32 - bits, decoder.spellings, decoder.starts
    for id in range(1ULL << bits):
        whole.entries[id] = NO_ID
    for id in range(decoder.count):
        word, size = whole.spellings + whole.starts[id], whole.starts[id + 1] - whole.starts[id]
        if size and not decoder.special[id]:
            hashed = hash_of(any_key_of(word, size))
            whole_entry(whole, hashed, word, size)[0] = hashed << ID_BITS | id
    return 0

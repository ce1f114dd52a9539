# Part of encoder.pyx: from a block's words to their ids.

ctypedef fused Id:
    uint16_t
    uint32_t

cdef enum:
    CHUNK = 512  # words whose keys are made in one go
    AHEAD = 24  # words between asking memory for a slot and reading it
    HOME_SHIFT = 32 - MAX_BITS - SLOT_BITS
    LONG_ON_AVERAGE = 7  # bytes; where words are, many are too long to be their own keys


# The stages that a text goes through, in order. Those that are NULL are left out.
cdef struct Model:
    const Watch* watch
    const Watch* added_watch  # says whether `added` has anything to find
    const PieceTable* added
    const Rules* normalizer
    const Watch* normal_watch
    bint prefix_space, marks_spaces
    Spacing spacing
    int pattern
    WholeWords whole
    const MergeTable* merges
    const PieceTable* pieces
    bint wide  # ids take 32 bits


# The ids that go before and after each text.
cdef struct Frame:
    const uint32_t* ids
    size_t before, after
    PyObject* owner


cdef uint32_t UNUSED = 0
cdef Frame NO_FRAME = Frame(&UNUSED, 0, 0, <PyObject*>None)


# Where the ids of a word that waits to be encoded will be put in.
cdef struct Gap:
    void* place
    int64_t* next_end


# One thread's state.
cdef struct Worker:
    const Model* model
    Table* cache
    size_t inserted  # and not yet added to the cache's count
    Alarm alarm
    Words words
    Text spare  # the output of a stage, before it changes places with words.text
    # If the block holds added tokens, each is now a TEXT_END too. Then this has an entry for every TEXT_END:
    # the token's id plus one, or 0 where a text does end.
    const uint32_t* added
    Text added_memory
    uint32_t* merged  # one long word's ids
    void* ids  # one block's
    size_t capacity  # of each of those two
    int64_t* next_end
    size_t waiting
    Gap[GROUP] gaps
    ShortWord[GROUP] new_words


cdef void free_worker(Worker* worker) noexcept nogil:
    free_words(&worker.words)
    free_text(&worker.spare)
    free_text(&worker.added_memory)
    free(worker.merged)
    worker.merged = NULL
    worker.capacity = 0


cdef inline Id* emit(const Slot* slot, Id* out) noexcept nogil:
    """Writes all that the slot can hold, and advances by as many as it does."""
    memcpy(out, &slot.value[0], 16)
    if Id is uint32_t:
        (<uint8_t*>out)[15] = 0
    return out + (<const uint8_t*>slot)[31]


cdef inline Id* emit_ids(const uint32_t* ids, size_t count, Id* out) noexcept nogil:
    cdef size_t i
    for i in range(count):
        out[i] = ids[i]
    return out + count


cdef inline Id* emit_new(
    Worker* worker, const uint8_t* word, size_t size, const uint32_t* ids, size_t count, Id* out
) noexcept nogil:
    """Writes a word's ids, and adds it to the cache."""
    cdef uint64_t last
    emit_ids(ids, count, out)
    if size <= KEY_BYTES and count <= (7 if sizeof(Id) == 2 else 4):
        last = load64(<const char*>out + 8) << 8 >> 8 | <uint64_t>count << 56
        worker.inserted += insert(worker.cache, key_of(word, size), False, load64(out), last)
    elif size <= MAX_CACHED_WORD:
        worker.inserted += insert_spilled(worker.cache, any_key_of(word, size), word, out, count * sizeof(Id))
    return out + count


cdef Id* fill_gaps(Worker* worker, Id* out) noexcept nogil:
    """Encodes the words that wait, and moves what came after each to make room for its ids."""
    cdef const ShortWord* word
    cdef int64_t* end = worker.next_end
    cdef Id* unmoved = out
    cdef Id* place
    cdef size_t shift = 0, i
    if worker.model.whole.entries != NULL:
        find_whole_words(&worker.model.whole, worker.new_words, worker.waiting)
    if worker.model.merges != NULL:
        merge_group(worker.model.merges, worker.new_words, worker.waiting)
    else:
        word_pieces_of_group(worker.model.pieces, worker.new_words, worker.waiting)
    for i in range(worker.waiting):
        shift += worker.new_words[i].count
    out += shift
    for i in reversed(range(worker.waiting)):
        word, place = &worker.new_words[i], <Id*>worker.gaps[i].place
        memmove(place + shift, place, (unmoved - place) * sizeof(Id))
        unmoved = place
        while end > worker.gaps[i].next_end:
            end -= 1
            end[0] += shift
        shift -= word.count
        emit_new(worker, word.data, word.size, &word.ids[0], word.count, place + shift)
    worker.waiting = 0
    return out


cdef Id* encode_other(Worker* worker, const uint8_t* word, size_t size, Id* out) noexcept nogil:
    """Encodes a word that is not in its home slot. Returns NULL if the work has to stop."""
    cdef const Model* model = worker.model
    cdef const Slot* slot
    cdef const uint8_t* spilled
    cdef Py_ssize_t count
    cdef bint found = False
    if size <= MAX_CACHED_WORD:
        slot = probe(worker.cache, any_key_of(word, size), &found)
        if found and slot.key.high & INLINE:
            return emit(slot, out)
        if found:
            spilled = worker.cache.spill + slot.value[0]
            if size <= KEY_BYTES or memcmp(spilled + slot.value[1], word, size) == 0:
                memcpy(out, spilled, slot.value[1])
                return out + slot.value[1] // sizeof(Id)
    if model.pieces != NULL and (model.pieces.scored or size > SHORT_WORD):
        count = encode_pieces(model.pieces, word, size, worker.merged, &worker.alarm)
        return emit_new(worker, word, size, worker.merged, count, out) if count >= 0 else NULL
    if size > SHORT_WORD:
        worker.merged[0], count = whole_id(&model.whole, word, size), 1
        if worker.merged[0] == NO_ID:
            count = merge_long(model.merges, word, size, worker.merged, &worker.alarm)
        return emit_new(worker, word, size, worker.merged, count, out) if count >= 0 else NULL

    worker.gaps[worker.waiting] = Gap(out, worker.next_end)
    worker.new_words[worker.waiting].data = word
    worker.new_words[worker.waiting].size = size
    worker.new_words[worker.waiting].count = 0
    worker.waiting += 1
    return fill_gaps(worker, out) if worker.waiting == GROUP else out


cdef inline size_t emit_hits(
    const char* slots, const Key* keys, const uint32_t* homes, size_t i, size_t count, Id** out
) noexcept nogil:
    """The hottest loop. Returns the index of the first word that is not in its home slot, or `count`."""
    cdef Id* at = out[0]
    cdef const Slot* slot
    while i < count:
        prefetch(slots + homes[i + AHEAD])
        slot = <const Slot*>(slots + homes[i])
        if unlikely(acquire(&slot.key.high) != keys[i].high or slot.key.low != keys[i].low):
            break
        at = emit(slot, at)
        i += 1
    out[0] = at
    return i


cdef void find_long_homes(
    const uint8_t* data, const uint32_t* starts, size_t count, size_t mask, uint32_t* homes
) noexcept nogil:
    """So that memory is asked early for the slots of long words too."""
    cdef uint32_t[CHUNK + AHEAD + 1] which
    cdef size_t found = 0, i, size
    for i in range(count):
        which[found] = i
        found += KEY_BYTES < starts[i + 1] - starts[i] <= MAX_CACHED_WORD
    for i in range(found):
        size = starts[which[i] + 1] - starts[which[i]]
        homes[which[i]] = hash_of(any_key_of(data + starts[which[i]], size)) >> HOME_SHIFT & mask


cdef Py_ssize_t look_up_words(Worker* worker, bint starts_text, const Frame* frame, Id* ids) noexcept nogil:
    """Returns the number of ids, or -1."""
    cdef const uint8_t* data = worker.words.text.data
    cdef const uint32_t* starts = worker.words.starts
    cdef const char* slots = <const char*>worker.cache.slots
    cdef size_t left = worker.words.count, mask = worker.cache.mask << SLOT_BITS, count, known, i, ahead
    cdef Key[CHUNK + AHEAD] keys
    cdef uint32_t[CHUNK + 2 * AHEAD] homes  # in bytes from the first slot
    cdef bint avx2 = vectors_in_use(), many_long
    cdef Id* out = emit_ids(frame.ids, frame.before if starts_text else 0, ids)
    while left:
        count, known = min(left, <size_t>CHUNK), min(left, <size_t>CHUNK + AHEAD)
        make_keys(avx2, data, starts, known, HOME_SHIFT, mask, keys, homes)
        many_long = starts[count] - starts[0] > LONG_ON_AVERAGE * count
        if many_long:
            find_long_homes(data, starts, known, mask, homes)
        ahead = 0 if many_long else count
        memset(homes + known, 0, AHEAD * sizeof(uint32_t))
        for i in range(min(count, <size_t>AHEAD)):
            prefetch(slots + homes[i])
        i = emit_hits(slots, keys, homes, 0, count, &out)
        while i < count:
            while ahead < min(i + AHEAD // 2, count):  # and for what those slots keep in the spill
                prefetch_spilled(worker.cache, <const Slot*>(slots + homes[ahead]))
                ahead += 1
            if data[starts[i]] != TEXT_END:
                out = encode_other(worker, data + starts[i], starts[i + 1] - starts[i], out)
                if out == NULL:
                    return -1
            elif worker.added != NULL and worker.added[0]:
                out[0] = worker.added[0] - 1
                out += 1
                worker.added += 1
            else:
                worker.added += worker.added != NULL
                out = emit_ids(frame.ids + frame.before, frame.after, out)
                worker.next_end[0] = out - ids
                worker.next_end += 1
                out = emit_ids(frame.ids, frame.before if i + 1 < left else 0, out)
            i = emit_hits(slots, keys, homes, i + 1, count, &out)
        starts += count
        left -= count
        if unlikely(left >> 16 and left & 0xFFFF < CHUNK) and should_stop(&worker.alarm):
            return -1  # only a block with a huge word is this long
    return (fill_gaps(worker, out) if worker.waiting else out) - ids

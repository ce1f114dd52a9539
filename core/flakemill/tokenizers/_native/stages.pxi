# Part of encoder.pyx: takes one block through a model's stages.


cdef Model past_normalizer(Model model, bint at_start) noexcept:
    """The model for text whose spaces the normaliser has already dealt with."""
    model.spacing.strip_left = model.spacing.strip_right = False
    model.spacing.collapse = model.spacing.prepend = False
    if not at_start:
        model.spacing.mark_first = model.spacing.mark_later
    return model


cdef bint take_added(const Model* model, const Text* source, Text* out, Text* entries) noexcept nogil:
    """Puts TEXT_END in place of each added token, leftmost and longest first. False if memory runs out."""
    cdef const uint8_t* done = source.data
    cdef const uint8_t* end = source.data + source.size
    cdef const uint8_t* group = source.data
    cdef const uint8_t* at
    cdef const uint8_t* after
    cdef uint64_t places
    cdef uint32_t id = 0
    cdef size_t i
    out.size = entries.size = 0
    if not make_room(out, source.size):
        return False
    while group < end:
        if not make_room(entries, 64 * sizeof(uint32_t)):
            return False
        places = between(group, TEXT_END, TEXT_END)
        for i in range(model.added_watch.first_byte_count):
            places |= between(group, model.added_watch.first_bytes[i], model.added_watch.first_bytes[i])
        while places:
            at = group + lowest_bit(places)
            places &= places - 1
            if at < done or at >= end:
                continue
            after = at + 1 if at[0] == TEXT_END else longest_token(model.added, at, end, &id)
            if after != NULL:
                store32(entries.data + entries.size, 0 if at[0] == TEXT_END else id + 1)
                entries.size += sizeof(uint32_t)
                copy_over(out.data + out.size, done, at - done, 0)
                out.size += at - done + 1
                out.data[out.size - 1] = TEXT_END
                done = after
        group += 64
    copy_over(out.data + out.size, done, end - done, 0)
    out.size += end - done
    close_text(out)
    return True


cdef int find_words(Worker* worker, const Block* block, uint8_t* watched) noexcept nogil:
    """All stages up to the split. Returns OK, BAD_TEXT or NO_MEMORY."""
    cdef const Model* model = worker.model
    cdef Text* text = &worker.words.text
    cdef int status = read_block(block, model.prefix_space, text)
    if status != OK:
        return status
    worker.added = NULL
    if watched != NULL:
        flag_texts(model.watch, text, NULL, watched)
    if model.added != NULL and spelt_in(model.added_watch, text):
        if not take_added(model, text, &worker.spare, &worker.added_memory):
            return NO_MEMORY
        text[0], worker.spare, worker.added = worker.spare, text[0], <uint32_t*>worker.added_memory.data
    if model.normalizer != NULL:
        if not normalize(model.normalizer, text, &worker.spare):
            return NO_MEMORY
        text[0], worker.spare = worker.spare, text[0]
    if watched != NULL:
        flag_texts(model.normal_watch, text, worker.added, watched)
    if model.marks_spaces:
        if not mark_spaces(&model.spacing, text, block.pieces[0].first, worker.added, &worker.spare):
            return NO_MEMORY
        text[0], worker.spare = worker.spare, text[0]
    # With ignore_merges, a part of a word could be taken for a token that merges do not lead to.
    if model.merges != NULL and model.whole.entries == NULL:
        worker.words.can_cut = <uint8_t*>model.merges.can_cut
        worker.words.joined_pairs = model.merges.joined_pairs
    return split_text(model.pattern, &worker.words)


cdef Py_ssize_t encode_block(
    Worker* worker, const Block* block, const Frame* frame, int64_t* ends, uint8_t* watched
) noexcept nogil:
    """Leaves the ids in `worker.ids` and returns their number, or -1 after setting the alarm's status.

    For each text, `ends` gets the number of ids up to its end, and `watched`, unless it is NULL, a flag.
    """
    cdef int status = find_words(worker, block, watched)
    cdef size_t needed = worker.words.text.size + (frame.before + frame.after) * block.piece_count + 16
    cdef Py_ssize_t count
    if status == OK and needed > worker.capacity:
        needed += needed // 4
        free(worker.merged)
        worker.merged = <uint32_t*>malloc(2 * needed * sizeof(uint32_t))
        worker.capacity = needed if worker.merged != NULL else 0
        worker.ids = worker.merged + worker.capacity
        status = OK if worker.merged != NULL else NO_MEMORY
    if status != OK:
        claim(worker.alarm.status, status)
        return -1
    worker.next_end, worker.waiting = ends, 0
    if worker.model.wide:
        count = look_up_words(worker, block.pieces[0].first, frame, <uint32_t*>worker.ids)
    else:
        count = look_up_words(worker, block.pieces[0].first, frame, <uint16_t*>worker.ids)
    if worker.inserted:
        fetch_add(&worker.cache.used, worker.inserted)
        worker.inserted = 0
    return count

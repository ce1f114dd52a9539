# Part of merges.pyx: words short enough to rescan after each merge.
#
# A merge waits for three reads of memory in a row. So a group of words advances in step, one merge each in
# a round, and the waits of one word overlap with the work on the others.

cdef enum:
    PLACE_BITS = 8
    NEVER = NO_ID << PLACE_BITS
    NOTHING = NO_ID - 1  # the symbol beyond each end of a word, which is no token's id


# Symbols keep their places, counted from 1, and a merged one takes that of its left half.
cdef struct Progress:
    int32_t[SHORT_WORD + 2] queue  # the rank of the pair that starts at each place, and the place
    uint32_t[SHORT_WORD + 2] symbols
    uint8_t[SHORT_WORD + 2] following, preceding
    size_t count
    int32_t best
    # The two pairs that the last merge made.
    size_t[2] places
    uint64_t[2] pairs
    const uint64_t* entries[2]


cdef inline bint start_from_ascii(
    const MergeTable* table, const ShortWord* word, Progress* state
) noexcept nogil:
    """Two bytes give a rank in one read. False if the word has more than ASCII that has tokens."""
    cdef const uint8_t* data = word.data
    cdef size_t i
    cdef bint plain = True
    if table.character_ids != NULL or data[word.size - 1] >= 0x80:
        return False
    for i in range(1, 17):  # best_pair() reads 16 places at a time
        state.queue[(word.size - 1) // 16 * 16 + i] = NEVER
    for i in range(word.size):
        state.symbols[i + 1] = table.byte_ids[data[i]]
        state.following[i + 1], state.preceding[i + 1] = i + 2, i
        state.queue[i + 1] = table.byte_pair_ranks[load16(data + i)] << PLACE_BITS | i + 1
        plain &= (state.symbols[i + 1] != NO_ID) & (data[i] < 0x80)
    state.symbols[0] = state.symbols[word.size + 1] = NOTHING
    state.queue[word.size] = NEVER
    state.count = word.size
    return plain


cdef inline void start(const MergeTable* table, const ShortWord* word, Progress* state) noexcept nogil:
    """Leaves in the queue where the pairs' entries are, for rank_first_pairs()."""
    cdef const uint64_t* entry
    cdef size_t count = read_symbols(table, word.data, word.size, &state.symbols[1]), i
    state.symbols[0] = state.symbols[count + 1] = NOTHING
    state.count = count
    for i in range(1, 17):
        state.queue[(count - (count > 0)) // 16 * 16 + i] = NEVER
    for i in range(1, count + 1):
        state.following[i], state.preceding[i] = i + 1, i - 1
        entry = entry_of(table, pair_of(state.symbols[i], state.symbols[i + 1]))
        prefetch(entry)
        state.queue[i] = entry - table.entries


cdef inline void rank_first_pairs(const MergeTable* table, Progress* state) noexcept nogil:
    cdef uint64_t pair
    cdef size_t i
    for i in range(1, state.count + 1):
        pair = pair_of(state.symbols[i], state.symbols[i + 1])
        state.queue[i] = rank_in(table.entries[state.queue[i]], pair) << PLACE_BITS | i


cdef inline int32_t best_pair(const Progress* state) noexcept nogil:
    cdef int32_t best = least_of_16(&state.queue[1])
    cdef size_t i
    for i in range(17, state.count, 16):
        best = min(best, least_of_16(&state.queue[i]))
    return best


cdef inline void expect(
    const MergeTable* table, Progress* state, int side, size_t place, uint64_t pair
) noexcept nogil:
    state.places[side], state.pairs[side] = place, pair
    state.entries[side] = entry_of(table, pair)
    prefetch(state.entries[side])


cdef inline void merge_best(const MergeTable* table, Progress* state) noexcept nogil:
    cdef size_t at = state.best & (1 << PLACE_BITS) - 1
    cdef size_t left = state.preceding[at], gone = state.following[at], right = state.following[gone]
    cdef uint32_t merged = table.results[state.best >> PLACE_BITS]
    state.symbols[at] = merged
    state.following[at], state.preceding[right] = right, at
    state.queue[gone] = NEVER
    expect(table, state, 0, left, pair_of(state.symbols[left], merged))
    expect(table, state, 1, at, pair_of(merged, state.symbols[right]))


cdef void merge_group(const MergeTable* table, ShortWord* words, size_t count) noexcept nogil:
    cdef Progress[GROUP] states
    cdef Progress* active[GROUP]
    cdef Progress* state
    cdef Progress* unranked[GROUP]
    cdef size_t left = 0, kept = 0, i, at, side
    for i in range(count):
        if not words[i].count:
            if not start_from_ascii(table, words + i, &states[i]):
                start(table, words + i, &states[i])
                unranked[kept] = &states[i]
                kept += 1
            active[left] = &states[i]
            left += 1
    for i in range(kept):
        rank_first_pairs(table, unranked[i])
    while left:
        kept = 0
        for i in range(left):
            state = active[i]
            active[kept] = state
            state.best = best_pair(state)
            prefetch(table.results + (state.best >> PLACE_BITS if state.best < NEVER else 0))
            kept += state.best < NEVER
        left = kept
        for i in range(left):
            merge_best(table, active[i])
        for i in range(left):
            state = active[i]
            for side in range(2):
                at = state.places[side]
                state.queue[at] = rank_in(state.entries[side][0], state.pairs[side]) << PLACE_BITS | at
    for i in range(count):
        if words[i].count:
            continue
        state, at, kept = &states[i], 1, 0
        while at <= state.count:
            words[i].ids[kept] = state.symbols[at]
            at = state.following[at]
            kept += 1
        words[i].count = kept

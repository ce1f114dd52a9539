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


cdef inline void start_from_characters(
    const MergeTable* table, const ShortWord* word, Progress* state
) noexcept nogil:
    cdef size_t count = read_characters(table, word.data, word.size, &state.symbols[1]), i
    state.symbols[0] = state.symbols[count + 1] = NOTHING
    state.count = count
    for i in range(1, 17):
        state.queue[(count - 1) // 16 * 16 + i] = NEVER
    for i in range(1, count + 1):
        state.following[i], state.preceding[i] = i + 1, i - 1
        state.queue[i] = rank_of(table, state.symbols[i], state.symbols[i + 1]) << PLACE_BITS | i


cdef inline void start(const MergeTable* table, const ShortWord* word, Progress* state) noexcept nogil:
    cdef const uint8_t* data = word.data
    cdef size_t count = 0, i
    cdef uint32_t id
    for i in range(1, 17):  # best_pair() reads 16 places at a time
        state.queue[(word.size - 1) // 16 * 16 + i] = NEVER
    for i in range(word.size):
        id = table.byte_ids[data[i]]
        state.symbols[count + 1] = id
        state.following[i + 1], state.preceding[i + 1] = i + 2, i
        state.queue[i + 1] = table.byte_pair_ranks[load16(data + i)] << PLACE_BITS | i + 1
        count += id != NO_ID  # a byte with no token is dropped, as Hugging Face does
    state.symbols[0] = state.symbols[count + 1] = NOTHING
    state.queue[word.size] = NEVER
    state.count = count
    if unlikely(count < word.size):
        for i in range(1, word.size):
            id = rank_of(table, state.symbols[i], state.symbols[i + 1]) if i < count else NO_ID
            state.queue[i] = id << PLACE_BITS | i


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
    cdef size_t left = count, kept, i, at, side
    for i in range(count):
        if table.character_ids != NULL:
            start_from_characters(table, words + i, &states[i])
        else:
            start(table, words + i, &states[i])
        active[i] = &states[i]
    while left:
        kept = 0
        for i in range(left):
            state = active[i]
            active[kept] = state
            state.best = best_pair(state)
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
        state, at, kept = &states[i], 1, 0
        while at <= state.count:
            words[i].ids[kept] = state.symbols[at]
            at = state.following[at]
            kept += 1
        words[i].count = kept

# Part of merges.pyx: words too long to rescan after each merge.
#
# A tournament tree holds the best pair of each group of positions, and of each group of groups. A merge
# changes three neighbouring pairs, so it repairs about one path to the root.

cdef enum:
    FAN = 8
    MAX_LEVELS = 12
    IN_CACHE = 1 << 17  # symbols


cdef struct Tree:
    uint32_t* levels[MAX_LEVELS]  # levels[0] has each position's rank; the last level is the root alone
    int height


cdef inline uint32_t least(const uint32_t* group) noexcept nogil:
    return min(
        min(min(group[0], group[1]), min(group[2], group[3])),
        min(min(group[4], group[5]), min(group[6], group[7])),
    )


cdef inline void set_rank(Tree* tree, size_t at, uint32_t rank) noexcept nogil:
    cdef int level
    for level in range(tree.height):
        if tree.levels[level][at] == rank:
            return
        tree.levels[level][at] = rank
        at //= FAN
        rank = least(tree.levels[level] + at * FAN)


cdef inline uint64_t matches_in(const uint32_t* group, uint32_t rank) noexcept nogil:
    cdef uint64_t matches = 0
    cdef size_t i
    for i in range(FAN):
        matches |= <uint64_t>(group[i] == rank) << i
    return matches


cdef inline size_t leftmost(const Tree* tree, uint32_t rank, size_t at, int top, int bottom) noexcept nogil:
    """The first place on the level `bottom` that has this rank, below the place `at` on the level `top`."""
    cdef int level
    for level in range(top - 1, bottom - 1, -1):
        at = at * FAN + lowest_bit(matches_in(tree.levels[level] + at * FAN, rank))
    return at


cdef inline size_t next_group(const Tree* tree, uint32_t rank, size_t at) noexcept nogil:
    """The start of the first group after that of `at` which has this rank, or 0."""
    cdef uint64_t later
    cdef int level
    for level in range(1, tree.height - 1):
        at //= FAN
        later = matches_in(tree.levels[level] + at // FAN * FAN, rank) >> at % FAN >> 1
        if later:
            return leftmost(tree, rank, at + 1 + lowest_bit(later), level, 1) * FAN
    return 0


cdef Py_ssize_t merge_long(
    const MergeTable* table, const uint8_t* word, size_t size, uint32_t* ids, Alarm* alarm
) noexcept nogil:
    cdef size_t count = read_symbols(table, word, size, ids)
    if count < 2:
        return count
    cdef uint32_t* memory = <uint32_t*>malloc((2 * count + count // 4 + FAN * MAX_LEVELS) * sizeof(uint32_t))
    if memory == NULL:
        claim(alarm.status, NO_MEMORY)
        return -1
    cdef Py_ssize_t found = merge_in_tree(table, ids, count, memory, alarm)
    free(memory)
    return found


cdef Py_ssize_t merge_in_tree(
    const MergeTable* table, uint32_t* ids, size_t count, uint32_t* memory, Alarm* alarm
) noexcept nogil:
    cdef uint32_t* spans = memory  # a symbol's length, at its first position and at its last
    cdef uint32_t* level = memory + count
    cdef size_t width = count, steps = 0, i, at, gone, right
    cdef uint32_t rank
    cdef Tree tree
    for i in range(count):
        spans[i] = 1
        level[i] = rank_of(table, ids[i], ids[i + 1]) if i + 1 < count else NO_ID
        if i & 0xFFFF == 0xFFFF and should_stop(alarm):
            return -1
    tree.height = 0
    while True:
        tree.levels[tree.height] = level
        tree.height += 1
        for i in range(width, (width + FAN - 1) // FAN * FAN):
            level[i] = NO_ID
        if width == 1:
            break
        width = (width + FAN - 1) // FAN
        for i in range(width):
            level[width * FAN + i] = least(level + i * FAN)
        level += width * FAN

    while level[0] != NO_ID:
        rank = level[0]
        at = leftmost(&tree, rank, 0, tree.height - 1, 0)
        if count > IN_CACHE:  # ask early for what the next merge will most likely read
            i = next_group(&tree, rank, at)
            prefetch(tree.levels[0] + i)
            prefetch(spans + i)
            prefetch(ids + i)
        gone = at + spans[at]
        right = gone + spans[gone]
        spans[at] = spans[right - 1] = right - at
        ids[at] = table.results[rank]
        if at > 0:
            i = at - spans[at - 1]
            set_rank(&tree, i, rank_of(table, ids[i], ids[at]))
        set_rank(&tree, gone, NO_ID)
        set_rank(&tree, at, rank_of(table, ids[at], ids[right]) if right < count else NO_ID)
        steps += 1
        if steps & 0xFFFF == 0 and should_stop(alarm):
            return -1

    at = i = 0
    while at < count:
        ids[i] = ids[at]
        at += spans[at]
        i += 1
    return i

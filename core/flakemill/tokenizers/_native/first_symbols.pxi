# Part of merges.pyx: the symbols that a word starts as.
#
# In SentencePiece's BPE those are characters. In byte-level BPE they are bytes, but most merges beyond ASCII
# only put characters back together. While a character is in parts, its next merge is always on offer, so none
# of a higher rank is made. If every merge that could take one of those parts, or the whole, ranks higher,
# the character can therefore start as its token.

cdef enum:
    SHORTCUTS = 0x10000


cdef inline size_t read_bytes(
    const MergeTable* table, const uint8_t* word, size_t size, uint32_t* ids
) noexcept nogil:
    cdef size_t count = 0, at = 0, end
    cdef Shortcut shortcut
    while at < size:
        if 0xC2 <= word[at] < 0xF0:
            shortcut, end = table.shortcuts[point_at(word + at)], at + 2 + (word[at] >= 0xE0)
            if (
                shortcut.rank < (table.takes_part[1][load16(word + at - 1)] if at else NO_ID)
                and (end == size or shortcut.rank < table.takes_part[0][load16(word + end - 1)])
            ):
                ids[count] = shortcut.id
                count, at = count + 1, end
                continue
        ids[count] = table.byte_ids[word[at]]
        count += ids[count] != NO_ID  # a byte with no token is dropped, as Hugging Face does
        at += 1
    return count


cdef Shortcut shortcut_of(const MergeTable* table, const uint8_t* data, size_t size) noexcept:
    cdef uint32_t first = table.byte_pair_ranks[load16(data)], last = 0, other
    if size == 3:
        other = table.byte_pair_ranks[load16(data + 1)]
        if other < first:
            first, last = other, rank_of(table, table.byte_ids[data[0]], table.results[other])
        elif first != NO_ID:
            last = rank_of(table, table.results[first], table.byte_ids[data[2]])
    if first == NO_ID or last == NO_ID:
        return Shortcut(0, NO_ID)
    return Shortcut(table.results[last if size == 3 else first], max(first, last))


cdef int index_shortcuts(MergeTable* table, list tokens, const Merge* rows, size_t count) except -1:
    cdef bytes token
    cdef const uint8_t* left
    cdef const uint8_t* right
    cdef size_t rank, i
    cdef size_t[2] sizes
    cdef Shortcut* shortcut
    table.shortcuts = <Shortcut*>zeroed(SHORTCUTS, sizeof(Shortcut))
    table.takes_part[0] = <uint32_t*>zeroed(2 * 65536, sizeof(uint32_t))
    table.takes_part[1] = table.takes_part[0] + 65536
    for i in range(65536):
        table.shortcuts[i].rank = NO_ID
        if table.byte_ids[i & 0xFF] != NO_ID and table.byte_ids[i >> 8] != NO_ID:
            table.takes_part[0][i] = table.takes_part[1][i] = NO_ID
    for token in tokens:
        if 2 <= len(token) <= 3 and is_character(token, len(token)):
            table.shortcuts[point_at(token)] = shortcut_of(table, token, len(token))
    for rank in range(count):
        left, sizes[0] = <bytes>tokens[rows[rank].left], len(<bytes>tokens[rows[rank].left])
        right, sizes[1] = <bytes>tokens[rows[rank].right], len(<bytes>tokens[rows[rank].right])
        i = left[sizes[0] - 1] | right[0] << 8
        if sizes[0] <= 2 and left[0] & 0xC0 == 0x80:
            table.takes_part[0][i] = min(table.takes_part[0][i], rank)
        if sizes[1] < size_at(right):
            table.takes_part[1][i] = min(table.takes_part[1][i], rank)
        for i in range(2):
            if 2 <= sizes[i] <= 3 and is_character(right if i else left, sizes[i]):
                shortcut = table.shortcuts + point_at(right if i else left)
                shortcut.rank = shortcut.rank if shortcut.rank < rank else NO_ID
    return 0


cdef inline bint is_character(const uint8_t* data, size_t size) noexcept:
    cdef uint32_t point = 0
    return <size_t>read_character(data, size, &point) == size


cdef inline size_t read_symbols(
    const MergeTable* table, const uint8_t* word, size_t size, uint32_t* ids
) noexcept nogil:
    """Writes at most `size` ids, and returns their number."""
    if table.character_ids != NULL:
        return read_characters(table, word, size, ids)
    return read_bytes(table, word, size, ids)


cdef size_t read_characters(
    const MergeTable* table, const uint8_t* at, size_t size, uint32_t* ids
) noexcept nogil:
    cdef const uint8_t* end = at + size
    cdef size_t count = 0, i
    cdef uint32_t id
    cdef bint was_unknown = False
    while at < end:
        id, size = table.character_ids[point_at(at)], size_at(at)
        if id:
            ids[count] = id - 1
            count += 1
        elif table.unknown == NO_ID:
            for i in range(size):
                ids[count + i] = table.byte_ids[at[i]]
            count += size
        elif not (was_unknown and table.fuses_unknown):
            ids[count] = table.unknown
            count += 1
        was_unknown = not id
        at += size
    return count


cdef int index_characters(MergeTable* table, list tokens, special) except -1:
    cdef bytes token
    cdef size_t id
    table.character_ids = <uint32_t*>zeroed(END_POINT, sizeof(uint32_t))
    for id in range(<size_t>len(tokens)):
        token = tokens[id]
        if not is_utf8(token, len(token)):
            raise FormatError(f"the token {token!r} is not UTF-8")
        if size_at(token) == <size_t>len(token) and id not in special:
            table.character_ids[point_at(token)] = id + 1
    return 0


cdef int index_pairs(MergeTable* table, list tokens, const Merge* rows, size_t count) except -1:
    """Notes the two characters that meet in each merge. Between any others, a word can be cut."""
    cdef uint8_t[8] meeting
    cdef bytes left, right
    cdef size_t rank, tail
    cdef uint32_t pair
    table.joined_pairs = <uint8_t*>zeroed(1 << PAIR_BITS - 3, 1)
    memset(meeting, 0, sizeof(meeting))
    for rank in range(count):
        left, right = tokens[rows[rank].left], tokens[rows[rank].right]
        tail = min(len(left), 2)
        memcpy(&meeting[2 - tail], <const char*>left + len(left) - tail, tail)
        memcpy(&meeting[2], <const char*>right, min(len(right), 4))
        pair = pair_at(&meeting[2])
        table.joined_pairs[pair // 8] |= 1 << pair % 8
    return 0

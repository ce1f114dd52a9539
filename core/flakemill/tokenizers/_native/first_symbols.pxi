# Part of merges.pyx: SentencePiece's BPE, whose words start as characters.


cdef size_t read_characters(
    const MergeTable* table, const uint8_t* at, size_t size, uint32_t* ids
) noexcept nogil:
    """Writes at most `size` ids, and returns their number."""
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

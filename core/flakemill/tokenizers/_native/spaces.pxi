# Part of normalizer.pyx: SentencePiece's rules for spaces.
#
# Its models write a space as U+2581, the metaspace. The output has a plain space for each metaspace, which
# keeps words short, and the model is given its tokens in that form too.

cdef enum:
    METASPACE = 0x2581


cdef inline bint is_white(const uint8_t* at) noexcept nogil:
    return at[0] != TEXT_END and class_of[point_at(at)] & WHITE


cdef inline uint64_t to_visit(const Spacing* spacing, const uint8_t* group) noexcept nogil:
    """Every place where the text may have to change, and some more."""
    cdef uint64_t found = between(group, 0xE2, 0xE2) & between(group + 1, 0x80, 0x96)
    if spacing.drop_white:
        found |= between(group, 9, 13) | between(group, 0xC2, 0xC2)
        found |= between(group, 0xE1, 0xE1) & between(group + 1, 0x9A, 0x9A)
        found |= between(group, 0xE3, 0xE3) & between(group + 2, 0x80, 0x80)
    if spacing.drop_white or spacing.collapse:
        found |= between(group, c' ', c' ') & between(group + 1, c' ', c' ')
    return found


cdef uint8_t* put_spaced(
    const Spacing* spacing, const uint8_t* done, const uint8_t* end, uint8_t* out
) noexcept nogil:
    cdef const uint8_t* group = done
    cdef const uint8_t* at
    cdef const uint8_t* after
    cdef uint64_t places
    while group < end:
        places = to_visit(spacing, group)
        while places:
            at = after = group + lowest_bit(places)
            places &= places - 1
            if at < done or at >= end:
                continue
            if spacing.drop_white:  # whitespace, and one metaspace after it, start a word
                while after < end and is_white(after):
                    after += size_at(after)
            if after < end and point_at(after) == METASPACE:
                after += 3
            elif not spacing.drop_white:
                while after < end and after[0] == c' ':
                    after += 1
            if after == at:
                continue
            if spacing.drop_white and at > done and (at - 1)[0] == c' ':
                at -= 1
            copy_over(out, done, at - done, 0)
            out += at - done + 1
            (out - 1)[0] = c' '
            done = after
        group += 64
    copy_over(out, done, end - done, 0)
    return out + (end - done)


cdef bint mark_spaces(
    const Spacing* spacing, const Text* source, bint opens, const uint32_t* added, Text* out
) noexcept nogil:
    cdef const uint8_t* start = source.data
    cdef const uint8_t* end
    cdef const uint8_t* stop
    cdef bint marks = spacing.mark_first, closes
    out.size = 0
    if not make_room(out, source.size + source.size // 2 + 1):
        return False
    while True:
        stop = end = <const uint8_t*>memchr(start, TEXT_END, source.data + source.size + 1 - start)
        closes = stop < source.data + source.size
        if closes and (spacing.strip_right or spacing.drop_white):
            while end > start and is_white(previous(end)):
                end = previous(end)
        if opens and (spacing.strip_left or spacing.drop_white):
            while start < end and is_white(start):
                start += size_at(start)
        if opens and start < end:
            out.data[out.size] = c' '
            out.size += spacing.prepend or (marks and start[0] != c' ' and point_at(start) != METASPACE)
        out.size = put_spaced(spacing, start, end, out.data + out.size) - out.data
        if not closes:
            close_text(out)
            return True
        out.data[out.size] = TEXT_END
        out.size += 1
        start, opens = stop + 1, True
        if added != NULL:
            marks = spacing.mark_later if added[0] else spacing.mark_first
            added += 1

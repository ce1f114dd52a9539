# Part of kernels.pyx: what tells short texts of code or mathematics apart, though their words are alike.

cdef enum:
    SHORT_WORDS = 150
    WORDS_PER_OPERATOR = 8  # with no more, a text is all formula


cdef inline bint in_term(uint32_t point) noexcept nogil:
    return kind_of[point] & (ALNUM | ALONE | OPERATOR) == ALNUM


cdef inline bint is_operator(uint32_t point, const uint8_t* start, const uint8_t* end) noexcept nogil:
    """Marks that prose has too count only as in f(x), 2(, 3.5, 5!, 3 - 4 and -x."""
    if kind_of[point] & OPERATOR:
        return True
    if point == c'(':
        return is_letter(start[-1]) or is_digit(start[-1]) or is_digit(end[0])
    if point in (c'.', c',', c':'):
        return is_digit(end[0])
    if point not in (c'-', c'!'):
        return False
    if is_digit(start[-1]) or is_digit(end[0]) or end[0] == c' ' and start[-1] == c' ' and is_digit(end[1]):
        return True
    return is_letter(end[0]) and not in_term(point_before(start))


cdef uint64_t term_key(const uint8_t* start, const uint8_t* end) noexcept nogil:
    """Case counts, except in a word of two letters or more that stands free."""
    cdef bint is_free = end - start > 1 and (start[-1] == 0 or kind_of[point_before(start)] & BLANK)
    cdef uint64_t key = SEED
    while start < end:
        key = hash_pair(key, start[0] | 0x20 * (is_free and is_letter(start[0])))
        start += 1
    return key


cdef bint may_be_formula(Text text) noexcept nogil:
    """A faster test, which most prose fails."""
    cdef size_t at = 0, start, digit_runs = 0
    cdef uint32_t point
    while at < text.size:
        start = at
        point = next_point(text.data, &at)
        if point < 0x80 and is_digit(point):
            digit_runs += not is_digit((text.data + start)[-1])
        elif not kind_of[point] & (ALPHA | BLANK) and is_operator(point, text.data + start, text.data + at):
            return True
    return digit_runs > 1


cdef uint64_t formula_key(Text text, const Words* words) noexcept nogil:
    """0 for a text that is long, or has no operator and at most one number.

    Where operators are dense, the key is of every character but spaces and the punctuation after words.
    Otherwise it is of the numbers, the operators and the terms beside those.
    """
    cdef uint64_t whole = SEED, sparse = SEED, term = 0
    cdef size_t at = 0, start, after, operators = 0, numbers = 0
    cdef bint after_operator = False, in_indent = False
    cdef uint32_t point
    if words.weight >= SHORT_WORDS * WORD or not may_be_formula(text):
        return 0
    while at < text.size:
        start = at
        point = next_point(text.data, &at)
        if kind_of[point] & BLANK:
            if in_indent and point in (c' ', c'\t'):
                whole = hash_pair(whole, point)
            in_indent = point == c'\n' or in_indent and point in (c' ', c'\t')
            continue
        in_indent = False
        if in_term(point):
            after = at
            while in_term(next_point(text.data, &after)):
                at = after
            term = term_key(text.data + start, text.data + at)
            whole = hash_pair(whole, term)
            numbers += is_digit(text.data[start])
            if after_operator or is_digit(text.data[start]):
                sparse = hash_pair(sparse, term)
            after_operator = False
        elif is_operator(point, text.data + start, text.data + at):
            operators += 1
            whole, sparse = hash_pair(whole, point), hash_pair(hash_pair(sparse, term), point)
            after_operator = True
        elif not (
            point in (c'.', c',', c'?') and in_term(point_before(text.data + start))
            and (at == text.size or kind_of[point_at(text.data + at)] & BLANK)
        ):
            whole = hash_pair(whole, point)
    if operators == 0 and numbers < 2:
        return 0
    return whole if operators and WORD * WORDS_PER_OPERATOR * operators >= words.weight else sparse

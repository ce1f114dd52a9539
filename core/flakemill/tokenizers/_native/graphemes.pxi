# Part of normalizer.pyx: SentencePiece's character map, as Hugging Face applies it.
#
# A grapheme of under six bytes is replaced whole if the map has any start of it. All else goes character by
# character. The breaks between graphemes are Unicode's (UAX #29), less the rule for flags, which are too long
# to matter.

cpdef enum Kind:
    OTHER
    CONTROL
    ATTACHED
    AFTER_PICTURE  # attached too
    PREPENDED
    PICTURE
    CONSONANT
    # Hangul: three kinds of letter, and syllables of two and of three.
    LEAD
    VOWEL
    TRAIL
    OPEN_SYLLABLE
    CLOSED_SYLLABLE
    # Bits above those.
    LINKER = 16
    BY_LINKER = 32


cdef enum:
    KIND_MASK = 15
    LONG_GRAPHEME = 6
    ZERO_WIDTH_JOINER = 0x200D


cdef inline int kind_at(const Rules* rules, const uint8_t* at) noexcept nogil:
    return rules.kinds[point_at(at)]


cdef bint starts_grapheme(const Rules* rules, const uint8_t* at) noexcept nogil:
    cdef const uint8_t* before = previous(at)
    cdef int left = kind_at(rules, before) & KIND_MASK, right = kind_at(rules, at) & KIND_MASK, seen = 0
    if left == CONTROL or right == CONTROL:
        return not (before[0] == c'\r' and at[0] == c'\n')
    if left == PREPENDED or right == ATTACHED or right == AFTER_PICTURE:
        return False
    if right == CONSONANT:
        while kind_at(rules, before) & (LINKER | BY_LINKER):
            seen |= kind_at(rules, before)
            before = previous(before)
        return not (seen & LINKER and kind_at(rules, before) == CONSONANT)
    if right == PICTURE and point_at(before) == ZERO_WIDTH_JOINER:
        before = previous(before)
        while kind_at(rules, before) & KIND_MASK == AFTER_PICTURE:
            before = previous(before)
        return kind_at(rules, before) != PICTURE
    if right == TRAIL:
        return left <= LEAD
    if right == VOWEL:
        return left != LEAD and left != VOWEL and left != OPEN_SYLLABLE
    return right < LEAD or left != LEAD


cdef const uint8_t* put_grapheme(const Rules* rules, const uint8_t* at, Text* out) noexcept nogil:
    """Writes the grapheme that starts here if it is replaced whole, or else one character."""
    cdef const uint8_t* second = at + size_at(at)
    cdef const uint8_t* end = second
    cdef Py_ssize_t span
    while end - at < LONG_GRAPHEME and not starts_grapheme(rules, end):
        end += size_at(end)
    if end == second or end - at >= LONG_GRAPHEME or not starts_grapheme(rules, at):
        return put_character(rules, at, out)
    if rules.flags[point_at(at)] & REPLACED:
        put_character(rules, at, out)
        return end
    while second < end:
        second += size_at(second)
        span = look_up(rules, load64(at) & (1ULL << 8 * (second - at)) - 1)
        if span != NOT_FOUND:
            put_span(rules, span, out)
            return end
    return put_character(rules, at, out)

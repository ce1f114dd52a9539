# Part of split.pyx: the patterns that are Llama 3's with exceptions.
#
# The bitmaps give Llama 3's words, and mark the places where the pattern may differ. Each stretch that holds
# such a place is then matched again, a character at a time. A stretch ends where every pattern ends a word:
# at a space that follows something visible.

# Bits of a character's detailed class, which engines/classes.py assigns.
cpdef enum Detail:
    UPPER = 1  # may stand in the first part of an o200k word
    LOWER = 2  # and in the second; letters without case and marks are both
    SIGN = 4  # may stand in a run of signs
    DIGIT = 8
    BLANK = 16
    LINE_END = 32
    HAN = 64  # DeepSeek's Chinese and Japanese, which are split apart from all else


cdef enum:
    WORD = UPPER | LOWER
    NO_CHARACTER = 128


cdef inline uint64_t cased_doubts(const Window* w, uint64_t marks, const uint8_t* data) noexcept nogil:
    cdef uint64_t upper = between(data, c'A', c'Z') | w.apostrophe & w.letter
    cdef uint64_t slashes = between(data, c'/', c'/') & w.newline << 1
    cdef uint64_t quotes = w.apostrophe & ~w.letter & w.letter >> 1
    return upper & (w.letter & ~upper) << 1 | marks & ~(w.letter << 1) | slashes | quotes


cdef inline uint64_t deepseek_doubts(const Window* w, const uint8_t* data) noexcept nogil:
    cdef uint64_t signs = ~(w.white | w.end | w.letter | w.number)
    cdef uint64_t controls = signs & (between(data, 0, 0x1F) | between(data, 0x7F, 0x7F))
    return controls | w.apostrophe | signs & w.letter >> 1 | w.number & w.white << 1 & w.white << 2


cdef inline int detail_at(const uint8_t* details, const uint8_t* at) noexcept nogil:
    return details[at[0]] if at[0] < 0x80 else NO_CHARACTER if at[0] == TEXT_END else details[point_at(at)]


cdef inline const uint8_t* skip(const uint8_t* details, const uint8_t* at, int some, int han) noexcept nogil:
    """Past the characters that have `some` bit, and whose HAN bit is `han`."""
    cdef int detail = detail_at(details, at)
    while detail & some and detail & HAN == han:
        at += size_at(at)
        detail = detail_at(details, at)
    return at


cdef const uint8_t* match_digits(const uint8_t* details, const uint8_t* at, int most) noexcept nogil:
    while most and detail_at(details, at) & DIGIT:
        at += size_at(at)
        most -= 1
    return at


cdef const uint8_t* match_white(const uint8_t* details, const uint8_t* at, int ends_text) noexcept nogil:
    r"""\s*[\r\n]+|\s+(?!\S)|\s+, where a character with one of the bits `ends_text` is not seen."""
    cdef const uint8_t* end = at
    cdef const uint8_t* line = NULL
    while detail_at(details, end) & (BLANK | LINE_END):
        line = end + 1 if detail_at(details, end) & LINE_END else line
        end += size_at(end)
    if line != NULL:
        return line
    return end if detail_at(details, end) & ends_text or previous(end) == at else previous(end)


cdef const uint8_t* match_cased_word(const uint8_t* details, const uint8_t* at) noexcept nogil:
    """UPPER* LOWER+, or NULL."""
    cdef const uint8_t* caseless = NULL
    cdef int detail = detail_at(details, at)
    while detail & UPPER:
        at += size_at(at)
        caseless = at if detail & LOWER else caseless
        detail = detail_at(details, at)
    return skip(details, at, LOWER, 0) if detail & LOWER else caseless


cdef const uint8_t* match_cased(const uint8_t* details, const uint8_t* at, bint o200k) noexcept nogil:
    """The end of o200k's or tekken's word that starts here."""
    cdef int first = detail_at(details, at)
    cdef const uint8_t* second = at + size_at(at)
    cdef const uint8_t* letters = second if first & (SIGN | BLANK) else at
    cdef const uint8_t* end = match_cased_word(details, letters)
    if end == NULL and first & SIGN and first & LOWER:  # a mark, before capitals or nothing
        end = second
    if end == NULL and detail_at(details, letters) & UPPER:
        end = skip(details, letters, UPPER, 0)
    if end != NULL:
        return end + contraction_size(end, True) if o200k and end[0] == c"'" else end
    if first & DIGIT:
        return match_digits(details, at, 3 if o200k else 1)
    if first & SIGN or (at[0] == c' ' and detail_at(details, second) & SIGN):
        end = skip(details, second, SIGN, 0)
        while end[0] in b"\r\n/":
            end += 1
        return end
    return match_white(details, at, NO_CHARACTER)


cdef inline bint is_latin(uint8_t byte) noexcept nogil:
    return c'a' <= byte | 0x20 <= c'z'


cdef const uint8_t* match_deepseek(const uint8_t* details, const uint8_t* at) noexcept nogil:
    cdef const uint8_t* end = at + size_at(at)
    cdef int first = detail_at(details, at), second = detail_at(details, end), han = first & HAN
    if first & DIGIT:
        return match_digits(details, at, 3)
    if first & SIGN and at[0] < 0x80 and is_latin(end[0]):
        while is_latin(end[0]):
            end += 1
        return end
    if first & WORD or (second & WORD and second & HAN == han and not first & (SIGN | LINE_END)):
        return skip(details, end, WORD, han)
    if first & SIGN or (at[0] == c' ' and second == SIGN):
        end = skip(details, end, SIGN, han)
        while not han and end[0] in b"\r\n":
            end += 1
        return end
    if first & (BLANK | LINE_END):
        return match_white(details, at, NO_CHARACTER | DIGIT | HAN)
    # What nothing matches, such as controls, stays together up to the next match.
    while detail_at(details, end) == han:
        second = detail_at(details, end + size_at(end))
        if second & WORD and second & HAN == han:
            break
        end += size_at(end)
    return end


cdef inline bint ends_stretch(const uint8_t* data, const uint8_t* classes, size_t at) noexcept nogil:
    return data[at] == TEXT_END or (data[at] == c' ' and not (classes + at - 1)[0] & WHITE)


cdef void settle_doubts(
    int pattern, const Text* text, const uint8_t* classes, const uint8_t* doubts, uint8_t* starts
) noexcept nogil:
    cdef const uint8_t* data = text.data
    cdef const uint8_t* details = details_of[pattern]
    cdef size_t at = 0, end
    cdef uint64_t ahead
    while at < text.size:
        ahead = load64(doubts + at // 8) >> at % 8
        if not ahead:
            at += 56
            continue
        at += lowest_bit(ahead)
        if at >= text.size:
            break
        while at and data[at - 1] != TEXT_END and not ends_stretch(data, classes, at):
            at -= 1
        while True:
            if pattern == DEEPSEEK:
                end = match_deepseek(details, data + at) - data
            else:
                end = match_cased(details, data + at, pattern == O200K) - data
            set_word(starts, at, end)
            at = end
            if ends_stretch(data, classes, at):
                break


cdef inline void set_word(uint8_t* starts, size_t at, size_t end) noexcept nogil:
    """Sets the first bit of a word, and clears its others."""
    cdef size_t count
    cdef uint64_t first = 1, others
    while at < end:
        count = min(end - at, <size_t>56)
        others = load64(starts + at // 8) & ~((1ULL << count) - 1 << at % 8)
        store64(starts + at // 8, others | first << at % 8)
        at += count
        first = 0

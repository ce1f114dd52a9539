# Part of kernels.pyx: the lines that C4 keeps of a text.

cdef enum:
    # What a line mentions.
    LOREM_IPSUM = 1
    JAVASCRIPT = 2
    POLICY = 4
    PHRASE_COUNT = 8

cdef const char* phrases[PHRASE_COUNT]
phrases[:] = [
    b"lorem ipsum", b"javascript", b"terms of use", b"privacy policy", b"cookie policy", b"uses cookies",
    b"use of cookies", b"use cookies",
]
cdef uint8_t[4096] may_start_phrase


cdef struct LineRules:
    size_t min_words, max_word_length
    bint end_mark, citations
    int phrases  # the mentions that cost a line its place


cdef struct Cleaned:
    Text text
    size_t lorem_ipsum, curly_brackets, removed_lines


cdef inline size_t phrase_slot(const void* data) noexcept nogil:
    return (load64(data) | 0x2020202020202020ULL) * SEED >> 52


cdef void note_phrases() noexcept:
    cdef int i
    for i in range(PHRASE_COUNT):
        may_start_phrase[phrase_slot(phrases[i])] = True


note_phrases()


cdef int mentions(Text line) noexcept nogil:
    cdef size_t at
    cdef int i, found = 0
    for at in range(line.size):
        if unlikely(may_start_phrase[phrase_slot(line.data + at)]):
            for i in range(PHRASE_COUNT):
                if has_prefix(line.data + at, phrases[i]):
                    found |= min(1 << i, <int>POLICY)
    return found


cdef size_t citation_size(const uint8_t* bracket) noexcept nogil:
    cdef size_t size = 1
    if memcmp(bracket, b"[edit]", 6) == 0:
        return 6
    if memcmp(bracket, b"[citation needed]", 17) == 0:
        return 17
    while is_digit(bracket[size]):
        size += 1
    return size + 1 if bracket[size] == c']' else 0


cdef Text copy_line(const Line* line, bint citations, uint8_t* out) noexcept nogil:
    """Without its citation marks if asked, and without the white space that they leave at its ends."""
    cdef const uint8_t* at = line.start
    cdef const uint8_t* bracket
    cdef size_t size = 0, part, skipped
    while at < line.end:
        if size == 0 and kind_of[point_at(at)] & BLANK:
            part = 0
            next_point(at, &part)
            at += part
            continue
        bracket = <const uint8_t*>memchr(at, c'[', line.end - at) if citations else NULL
        skipped = citation_size(bracket) if bracket else 0
        part = bracket - at + (skipped == 0) if bracket else line.end - at
        memcpy(out + size, at, part)
        size += part
        at += part + skipped
    while size and kind_of[point_before(out + size)] & BLANK:
        size = step_back(out + size) - out
    return ended(out, size)


cdef inline bint is_closing_quote(uint32_t point) noexcept nogil:
    return point in (c'"', c"'", 0xBB, 0x2019, 0x201D)


cdef bint has_end_mark(Text line) noexcept nogil:
    cdef uint32_t last = point_before(line.data + line.size)
    return (kind_of[last] & STOP or is_closing_quote(last)) and not ends_in_dots(line.data + line.size)


cdef bint fits_word_rules(const Layout* layout, const Line* line, const LineRules* rules) noexcept nogil:
    cdef size_t word
    if line.characters > rules.max_word_length:
        for word in range(line.first_word, line.first_word + line.words):
            if word_length(layout, word) > rules.max_word_length:
                return False
    return line.words >= rules.min_words


cdef int clean_lines(
    Scratch* scratch, const Layout* layout, const LineRules* rules, bint unspaced, Cleaned* cleaned
) noexcept nogil:
    cdef uint8_t* out = padded_room(scratch, REWRITTEN, layout.text.size + 1)
    if out == NULL:
        return NO_MEMORY
    cdef size_t i, size = 0, kept = 0
    cdef Text line
    cdef int found
    cleaned.lorem_ipsum = cleaned.curly_brackets = 0
    for i in range(layout.line_count):
        if not unspaced and not fits_word_rules(layout, layout.lines + i, rules):
            continue
        line = copy_line(layout.lines + i, rules.citations, out + size)
        if line.size == 0 or (rules.end_mark and not unspaced and not has_end_mark(line)):
            continue
        found = mentions(line)
        cleaned.lorem_ipsum += found & LOREM_IPSUM
        if found & rules.phrases & JAVASCRIPT:
            continue
        cleaned.curly_brackets += memchr(line.data, c'{', line.size) != NULL
        if found & rules.phrases & POLICY:
            continue
        size += line.size + 1
        out[size - 1] = c'\n'
        kept += 1
    cleaned.text = ended(out, size - (size > 0))
    cleaned.removed_lines = layout.line_count - kept
    return OK


cdef size_t count_sentences(const Layout* layout) noexcept nogil:
    """One for each line, and one for each other word that ends in a stop, before any closing marks."""
    cdef size_t i, word, total = layout.line_count
    cdef const uint8_t* last
    for i in range(layout.line_count):
        for word in range(layout.lines[i].first_word, layout.lines[i].first_word + layout.lines[i].words - 1):
            last = layout.text.data + layout.edges[2 * word + 1].at - 1
            if <uint8_t>(last[0] - c'a') < 26:
                continue
            last = step_back(last + 1)
            while last[0] == c')' or is_closing_quote(point_at(last)):
                last = step_back(last)
            total += kind_of[point_at(last)] & STOP != 0
    return total

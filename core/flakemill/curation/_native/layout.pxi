# Part of kernels.pyx: a text's words and lines, as the quality rules see them.

# Word i lies between edges[2 * i] and edges[2 * i + 1].
cdef struct Edge:
    uint32_t at
    uint32_t characters  # before it


# A line that is not blank, without the white space at its ends.
cdef struct Line:
    const uint8_t* start
    const uint8_t* end
    uint32_t characters
    uint32_t first_word
    uint32_t words
    bint starts_paragraph


cdef struct Layout:
    Text text
    Edge* edges
    Line* lines
    size_t word_count, line_count, characters, newlines
    size_t unspaced  # letters of scripts without spaces
    size_t unspaced_weight


cdef Text unify_line_ends(Text text) noexcept nogil:
    cdef uint8_t* first = <uint8_t*>memchr(text.data, c'\r', text.size)
    if first == NULL:
        return text
    cdef size_t at, size = first - text.data
    for at in range(size, text.size):
        if text.data[at] != c'\r' or text.data[at + 1] != c'\n':
            text.data[size] = c'\n' if text.data[at] == c'\r' else text.data[at]
            size += 1
    return ended(text.data, size)


cdef int lay_out(Scratch* scratch, Text text, Layout* layout) noexcept nogil:
    cdef Edge* edges = <Edge*>room(scratch, EDGES, (text.size + 2) * sizeof(Edge))
    if edges == NULL:
        return NO_MEMORY
    cdef const uint16_t* kinds = kind_of
    cdef size_t at = 0, characters = 0, count = 0, unspaced = 0, weight = 0, outside = 1, kind, i
    while at < text.size:
        # Without branches, which a word's end would mispredict.
        if at + 8 <= text.size and not load64(text.data + at) & 0x8080808080808080ULL:
            for i in range(8):
                edges[count] = Edge(at + i, characters + i)
                kind = kinds[text.data[at + i]] & BLANK
                count += kind ^ outside
                outside = kind
            at += 8
            characters += 8
            continue
        edges[count] = Edge(at, characters)
        kind = kinds[next_point(text.data, &at)]
        if kind & (ALPHA | ALONE) == ALPHA | ALONE:
            unspaced += 1
            weight += weight_of(kind)
        count += kind & BLANK ^ outside
        outside = kind & BLANK
        characters += 1
    edges[count] = Edge(at, characters)
    layout[0] = Layout(
        text, edges, NULL, (count + 1) // 2, 0, characters, count_of(text, b"\n"), unspaced, weight
    )
    return find_lines(scratch, layout)


cdef int find_lines(Scratch* scratch, Layout* layout) noexcept nogil:
    layout.lines = <Line*>room(scratch, LINES, (layout.newlines + 1) * sizeof(Line))
    if layout.lines == NULL:
        return NO_MEMORY
    cdef const Edge* edges = layout.edges
    cdef const uint8_t* data = layout.text.data
    cdef const uint8_t* found
    cdef size_t at = 0, word = 0, first
    cdef bint after_blank = True
    while word < layout.word_count:
        found = <const uint8_t*>memchr(data + at, c'\n', layout.text.size - at)
        at = <size_t>(found - data) + 1 if found else layout.text.size
        first = word
        while word < layout.word_count and edges[2 * word].at < at:
            word += 1
        if word > first:
            layout.lines[layout.line_count] = Line(
                data + edges[2 * first].at, data + edges[2 * word - 1].at,
                edges[2 * word - 1].characters - edges[2 * first].characters,
                first, word - first, after_blank,
            )
            layout.line_count += 1
        after_blank = word == first
    return OK


cdef inline size_t word_length(const Layout* layout, size_t word) noexcept nogil:
    return layout.edges[2 * word + 1].characters - layout.edges[2 * word].characters


cdef size_t count_of(Text text, const char* wanted) noexcept nogil:
    """How often `wanted`, of one byte or three, stands in the text without overlapping."""
    cdef size_t total = 0, size = strlen(wanted)
    cdef const uint8_t* at = <const uint8_t*>memchr(text.data, <uint8_t>wanted[0], text.size)
    cdef bint found
    while at:
        found = size == 1 or (at[1] == <uint8_t>wanted[1] and at[2] == <uint8_t>wanted[2])
        total += found
        at += size if found else 1
        at = <const uint8_t*>memchr(at, <uint8_t>wanted[0], text.data + text.size - at)
    return total


cdef inline bint ends_in_dots(const uint8_t* end) noexcept nogil:
    return memcmp(end - 3, b"...", 3) == 0


cdef inline double share(size_t part, size_t whole) noexcept nogil:
    return <double>part / whole if whole else 0

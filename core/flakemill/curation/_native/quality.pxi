# Part of kernels.pyx: the numbers behind the quality rules.

cdef enum:
    MAX_STOP_WORDS = 64

MOST_STOP_WORDS = MAX_STOP_WORDS
# The fields of Measures, in order.
MEASURES = """
    unspaced words mean_word_length hashes_per_word ellipses_per_word bullet_lines ellipsis_lines letter_words
    stop_words repeated_paragraphs repeated_paragraph_characters repeated_lines repeated_line_characters
    top_2gram top_3gram top_4gram repeated_5grams repeated_6grams repeated_7grams repeated_8grams
    repeated_9grams repeated_10grams lorem_ipsum curly_brackets sentences removed_lines punctuated_lines
    short_lines repeated_kept_characters newlines_per_word
""".split()


# NAN is a measure that says nothing about a script without spaces.
cdef struct Measures:
    double unspaced, words, mean_word_length, hashes_per_word, ellipses_per_word, bullet_lines, ellipsis_lines
    double letter_words, stop_words
    double repeated_paragraphs, repeated_paragraph_characters, repeated_lines, repeated_line_characters
    double[9] grams
    double lorem_ipsum, curly_brackets, sentences, removed_lines
    double punctuated_lines, short_lines, repeated_kept_characters, newlines_per_word


cdef struct StopWords:
    uint64_t[MAX_STOP_WORDS] keys
    uint8_t[256] by_last_byte  # how many keys end so
    size_t count


cdef inline bint is_unspaced(const Layout* layout) noexcept nogil:
    return layout.unspaced > layout.word_count


cdef inline size_t word_total(const Layout* layout, bint unspaced) noexcept nogil:
    return max(layout.word_count, layout.unspaced_weight // WORD) if unspaced else layout.word_count


cdef void measure_words(const Layout* layout, Items* items, Measures* row) noexcept nogil:
    """Also leaves the words' hashes in `items`."""
    cdef const uint8_t* data = layout.text.data
    cdef size_t word, at, end, with_letter = 0, counted = 0, characters = 0
    cdef uint16_t kinds
    for word in range(layout.word_count):
        at, end = layout.edges[2 * word].at, layout.edges[2 * word + 1].at
        items.keys[word], items.places[word] = hash_bytes(data + at, end - at), word
        kinds = 0
        while not kinds & ALPHA and at < end:
            kinds |= kind_of[next_point(data, &at)]
        with_letter += kinds & ALPHA != 0
        if kinds & ALNUM:
            counted += 1
            characters += word_length(layout, word)
    items.count = layout.word_count
    row.words = counted
    row.mean_word_length = share(characters, counted)
    row.letter_words = share(with_letter, layout.word_count)


cdef size_t count_stop_words(const Items* words, StopWords wanted) noexcept nogil:
    """Each is struck off when it is found, so that the commonest words stop costing a branch."""
    cdef size_t i, k, found = 0
    cdef uint64_t key
    for i in range(words.count):
        key = words.keys[i]
        if unlikely(wanted.by_last_byte[key & 0xFF]):
            for k in range(wanted.count):
                if wanted.keys[k] == key:
                    wanted.count -= 1
                    wanted.keys[k] = wanted.keys[wanted.count]
                    wanted.by_last_byte[key & 0xFF] -= 1
                    found += 1
                    break
    return found


cdef void measure_gopher(
    const Layout* layout, Items* items, const StopWords* stops, Measures* row
) noexcept nogil:
    cdef size_t i, bullets = 0, ellipses = 0, words = word_total(layout, row.unspaced != 0)
    cdef const Line* line
    for i in range(layout.line_count):
        line = layout.lines + i
        bullets += point_at(line.start) in (c'-', 0x2022)
        ellipses += ends_in_dots(line.end) or point_before(line.end) == 0x2026
    row.bullet_lines = share(bullets, layout.line_count)
    row.ellipsis_lines = share(ellipses, layout.line_count)
    row.hashes_per_word = share(count_of(layout.text, b"#"), words)
    ellipses = count_of(layout.text, b"...") + count_of(layout.text, b"\xe2\x80\xa6")
    row.ellipses_per_word = share(ellipses, words)

    cdef Repeats repeats = repeated_lines(layout, items, True)
    row.repeated_paragraphs = repeats.by_count
    row.repeated_paragraph_characters = share(repeats.characters, layout.characters)
    repeats = repeated_lines(layout, items, False)
    row.repeated_lines = repeats.by_count
    row.repeated_line_characters = share(repeats.characters, layout.characters)

    measure_words(layout, items, row)
    row.stop_words = count_stop_words(items, stops[0])
    measure_grams(layout, items, row.grams)
    if row.unspaced:
        row.words = words
        row.mean_word_length = row.letter_words = row.stop_words = NAN


cdef void measure_fineweb(
    const Layout* layout, Items* items, size_t short_line, Measures* row
) noexcept nogil:
    cdef size_t i, punctuated = 0, brief = 0
    for i in range(layout.line_count):
        punctuated += kind_of[point_before(layout.lines[i].end)] & STOP != 0
        brief += layout.lines[i].characters <= short_line
    row.punctuated_lines = NAN if row.unspaced else share(punctuated, layout.line_count)
    row.short_lines = NAN if row.unspaced else share(brief, layout.line_count)
    row.repeated_kept_characters = share(
        repeated_lines(layout, items, False).characters, layout.characters - layout.newlines
    )
    row.newlines_per_word = share(layout.newlines, word_total(layout, row.unspaced != 0))


@cython.final
cdef class Quality(Kernel):
    """A row has a float64 for each of MEASURES. With `c4`, a text is rewritten to the lines that stay."""

    cdef bint gopher, c4, fineweb
    cdef StopWords stops
    cdef LineRules lines
    cdef size_t short_line

    def __init__(
        self, *, gopher, c4, fineweb, stop_words, min_line_words, max_word_length, require_end_mark,
        remove_citations, remove_javascript, remove_policies, short_line_length
    ):
        cdef bytes padded
        cdef uint64_t key
        self.row_type = "f8", sizeof(Measures) // 8
        self.gopher, self.c4, self.fineweb, self.short_line = gopher, c4, fineweb, short_line_length
        self.lines = LineRules(
            min_line_words, max_word_length, require_end_mark, remove_citations,
            JAVASCRIPT * <bint>remove_javascript | POLICY * <bint>remove_policies,
        )
        for word in sorted(set(stop_words))[:MAX_STOP_WORDS]:
            padded = word.encode() + bytes(8)
            key = hash_bytes(padded, len(padded) - 8)
            self.stops.keys[self.stops.count] = key
            self.stops.by_last_byte[key & 0xFF] += 1
            self.stops.count += 1

    cdef int process(self, Scratch* scratch, Text text, void* out, Text* rewritten) noexcept nogil:
        cdef Measures* row = <Measures*>out
        cdef Layout layout
        cdef Items items
        cdef Cleaned cleaned
        cdef Text unified = unify_line_ends(text) if memchr(text.data, c'\r', text.size) else Text(NULL, 0)
        if lay_out(scratch, unified if unified.data else text, &layout):
            return NO_MEMORY
        if make_items(scratch, layout.word_count, &items):
            return NO_MEMORY
        row.unspaced = is_unspaced(&layout)
        if self.gopher:
            measure_gopher(&layout, &items, &self.stops, row)
        if not self.c4:
            return OK
        if clean_lines(scratch, &layout, &self.lines, row.unspaced != 0, &cleaned):
            return NO_MEMORY
        if lay_out(scratch, cleaned.text, &layout):
            return NO_MEMORY
        row.lorem_ipsum, row.curly_brackets = cleaned.lorem_ipsum, cleaned.curly_brackets
        row.removed_lines = cleaned.removed_lines
        row.sentences = NAN if row.unspaced and layout.line_count else count_sentences(&layout)
        if self.fineweb:
            measure_fineweb(&layout, &items, self.short_line, row)
        # Cleaning only takes away, so a text of the same size is the same text.
        return keep_copy(cleaned.text, rewritten) if unified.data or cleaned.text.size < text.size else OK

# Part of kernels.pyx: kinds of characters, and the words by which texts are compared.

cdef enum:
    BLANK = 1
    ALPHA = 2
    ALNUM = 4
    ALONE = 8  # a word by itself: a letter of a script without spaces, or an emoji
    MARK = 16
    SILENT = 32
    STOP = 64
    FOLDS = 128
    HAN = 256
    OPERATOR = 512

# How much of a word something is, in twelfths. About 1.5 Chinese letters make one, or 4 of kana or Thai.
cdef enum:
    WORD = 12
    HAN_LETTER = 8
    UNSPACED_LETTER = 3

cdef uint16_t* kind_of = <uint16_t*>zeroed(0x110000, 2)  # by code point
cdef uint32_t* fold_of = <uint32_t*>calloc(0x110000, 4)  # where it FOLDS, the UTF-8 that it folds to


cdef int fill_tables() except -1:
    cdef uint32_t point, first, last
    cdef uint16_t bit
    if fold_of == NULL:
        raise MemoryError
    for point in range(0x40000):  # the planes above hold no letter
        bit = class_of[point]
        if bit & (WHITE | LETTER | NUMBER):
            kind_of[point] = BLANK if bit & WHITE else ALPHA | ALNUM if bit & LETTER else ALNUM
    for ranges, bit in [
        (tables.UNSPACED + tables.EMOJI, ALONE), (unicode_tables.MARKS, MARK), (tables.SILENT, SILENT),
        (tables.STOPS, STOP), (tables.HAN, HAN), (tables.OPERATORS, OPERATOR),
    ]:
        for first, last in ranges:
            for point in range(first, last + 1):
                kind_of[point] |= bit
    for target, sources in tables.folds():
        for source in sources:
            kind_of[ord(source)] |= FOLDS
            fold_of[ord(source)] = int.from_bytes(target.encode(), "little")
    return 0


fill_tables()


cdef inline uint32_t next_point(const uint8_t* data, size_t* at) noexcept nogil:
    """The character at `at` in valid UTF-8, which moves past it."""
    cdef const uint8_t* here = data + at[0]
    if here[0] < 0x80:
        at[0] += 1
        return here[0]
    if here[0] < 0xE0:
        at[0] += 2
        return (here[0] & 0x1F) << 6 | here[1] & 0x3F
    if here[0] < 0xF0:
        at[0] += 3
        return (here[0] & 0xF) << 12 | (here[1] & 0x3F) << 6 | here[2] & 0x3F
    at[0] += 4
    return (here[0] & 7) << 18 | (here[1] & 0x3F) << 12 | (here[2] & 0x3F) << 6 | here[3] & 0x3F


cdef inline uint32_t point_at(const uint8_t* data) noexcept nogil:
    cdef size_t at = 0
    return next_point(data, &at)


cdef inline const uint8_t* step_back(const uint8_t* data) noexcept nogil:
    data -= 1
    while data[0] & 0xC0 == 0x80:
        data -= 1
    return data


cdef inline uint32_t point_before(const uint8_t* data) noexcept nogil:
    return point_at(step_back(data))


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return <uint8_t>((byte | 0x20) - c'a') < 26


cdef inline size_t weight_of(size_t kind) noexcept nogil:
    """Of a folded word that starts with such a character."""
    return WORD if kind & (ALPHA | ALONE) != ALPHA | ALONE else HAN_LETTER if kind & HAN else UNSPACED_LETTER


cdef inline size_t write_folded(uint32_t point, const uint8_t* at, size_t size, uint8_t* out) noexcept nogil:
    """Of the character at `at`. It writes four bytes, and returns how many count."""
    if not unlikely(kind_of[point] & FOLDS):
        store32(out, load32(at))
        return size
    cdef uint32_t folded = fold_of[point]
    store32(out, folded)
    return 1 + (folded >> 8 > 0) + (folded >> 16 > 0) + (folded >> 24 > 0)


cdef bint has_prefix(const uint8_t* data, const char* lower) noexcept nogil:
    """In any case of ASCII."""
    while lower[0] and data[0] | 0x20 * is_letter(data[0]) == <uint8_t>lower[0]:
        data += 1
        lower += 1
    return lower[0] == 0


cdef extern from "flakemill/curation/_native/loops.h" nogil:
    ctypedef struct Words "fm_words":
        uint8_t* letters
        uint32_t* starts
        size_t size, count, inside, weight

    void init_vectors "fm_init_vectors" ()
    size_t fold_ascii "fm_fold_ascii" (bint avx2, const uint8_t* data, size_t left, Words* words)


init_vectors()


cdef int fold_words(Scratch* scratch, Text text, Words* words) noexcept nogil:
    cdef uint8_t* letters = padded_room(scratch, LETTERS, 2 * text.size)
    cdef uint32_t* starts = <uint32_t*>room(scratch, STARTS, 4 * (text.size + 16))
    if letters == NULL or starts == NULL:
        return NO_MEMORY
    cdef const uint16_t* kinds = kind_of
    cdef size_t at = 0, size = 0, count = 0, missing = 0, before, kind
    cdef bint inside = False, joins = False  # whether a letter, and a mark, would go on with the last word
    cdef uint32_t point
    while at < text.size:
        if not load32(text.data + at) & 0x80808080U:
            words[0] = Words(letters, starts, size, count, inside, 0)
            at += fold_ascii(vectors_in_use(), text.data + at, text.size - at, words)
            size, count, inside, joins = words.size, words.count, words.inside, words.inside
            continue
        before = at
        point = next_point(text.data, &at)
        kind = kinds[point]
        if inside and kind & (ALNUM | MARK) and not kind & (ALONE | SILENT):
            pass
        elif kind & (ALNUM | ALONE):
            starts[count] = size
            count += 1
            missing += WORD - weight_of(kind)
            inside, joins = not kind & ALONE, True
        elif kind & SILENT:
            continue
        elif not (joins and kind & MARK):
            inside = joins = False
            continue
        size += write_folded(point, text.data + before, at - before, letters + size)
    starts[count] = size
    words[0] = Words(ended(letters, size).data, starts, size, count, inside, WORD * count - missing)
    return OK


cdef inline size_t word_weight(const Words* words, size_t word) noexcept nogil:
    return weight_of(kind_of[point_at(words.letters + words.starts[word])])


# The words from `first` to before `end`. `left` is the weight of all words from `first` on.
cdef struct Run:
    size_t first, end, weight, left


cdef inline bint next_run(const Words* words, size_t length, Run* run) noexcept nogil:
    """Move `run`, which starts as zeros, to the next that is `length` words long.

    The last run takes all that is left, and so a shorter text is one run.
    """
    if run.end == 0:
        run.left = words.weight
    else:
        if run.left - word_weight(words, run.first) < WORD * length:
            return False
        run.left -= word_weight(words, run.first)
        run.weight -= word_weight(words, run.first)
        run.first += 1
    while run.end < words.count and (
        run.weight < WORD * length or run.left - word_weight(words, run.first) < WORD * length
    ):
        run.weight += word_weight(words, run.end)
        run.end += 1
    return words.count > 0

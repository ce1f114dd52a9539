# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
r"""Finds where words start, 56 bytes at a time, with bit operations in place of these expressions:

gpt2         's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
gpt2-digits  every digit on its own, and gpt2 on each stretch between digits
llama3       (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*
             |\s*[\r\n]+|\s+(?!\S)|\s+
qwen2        llama3 with \p{N} for \p{N}{1,3}
bert         runs of letters and single signs, each with the spaces before it
metaspace    a word starts at each space
unsplit      a text is one word

o200k, tekken and deepseek are in matchers.pxi.

Bit i of a mask stands for byte i of a window, so `mask << 1` marks the bytes that follow those of `mask`.
"""

from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from flakemill._native.characters cimport (
    NEWLINE, WHITE, class_for_digits, class_of, classify, positions, transpose
)
from flakemill._native.intrinsics cimport items_of, load64, lowest_bit, store64
from flakemill._native.texts cimport BAD_TEXT, NO_MEMORY, OK, TEXT_END, TextBatch, write_block
from flakemill.tokenizers._native.utf8 cimport (
    between, close_text, free_text, make_room, pair_at, point_at, previous, size_at
)

from flakemill.errors import InvalidValueError
from flakemill._native.texts import read_batches

PATTERNS = ("gpt2", "gpt2-digits", "llama3", "qwen2", "o200k", "tekken", "deepseek")
OTHER_SPLITS = ("bert", "metaspace", "unsplit")
VISIBLE_ASCII = bytes(range(0x21, 0x7F))

# By pattern, and filled when it is first named.
cdef const uint8_t* classes_of[UNSPLIT + 1]
cdef const uint8_t* details_of[UNSPLIT + 1]

# Windows overlap: each decides STEP bytes, and sees BEHIND bytes before them and three after.
cdef enum:
    STEP = 56
    BEHIND = 5

cdef uint64_t DECIDED = ((1ULL << STEP) - 1) << BEHIND


cdef struct Window:
    uint64_t letter, number, white, space, newline, apostrophe, tail, end


# What llama3 and qwen2 need to know of runs that began in an earlier window.
cdef struct Carry:
    uint64_t absorbed
    int digits


cdef inline Window window_at(const uint8_t* planes, size_t stride) noexcept nogil:
    return Window(
        load64(planes),
        load64(planes + stride),
        load64(planes + 2 * stride),
        load64(planes + 3 * stride),
        load64(planes + 4 * stride),
        load64(planes + 5 * stride),
        load64(planes + 6 * stride),
        load64(planes + 7 * stride),
    )


cdef inline uint64_t run_starts(uint64_t mask) noexcept nogil:
    return mask & ~(mask << 1)


cdef inline uint64_t white_before(uint64_t mask, const Window* w) noexcept nogil:
    """The whitespace characters that come just before one of `mask`. None has over three bytes."""
    cdef uint64_t found = mask >> 1 & w.white
    found |= (found & w.tail) >> 1
    found |= (found & w.tail) >> 1
    return found


cdef inline int contraction_size(const uint8_t* at, bint any_case) noexcept nogil:
    """How many bytes of 's, 't, 'm, 'd, 're, 've or 'll lie at this apostrophe, or 0."""
    cdef uint8_t lower = 0x20 if any_case else 0
    cdef uint8_t first = at[1] | lower, second = at[2] | lower
    if first in b"stmd":
        return 2
    if (first in b"rv" and second == c'e') or (first == c'l' and second == c'l'):
        return 3
    return 3 if any_case and at[1] == 0xC5 and at[2] == 0xBF else 0  # the long s folds to s


cdef inline uint64_t with_contractions(
    uint64_t starts, const Window* w, const uint8_t* data, bint any_case
) noexcept nogil:
    # An apostrophe up to three bytes before the decided ones can reach into them.
    cdef uint64_t candidates = starts & w.apostrophe & (DECIDED | DECIDED >> 3)
    cdef int at, size
    while candidates:
        at = lowest_bit(candidates)
        candidates &= candidates - 1
        size = contraction_size(data + at, any_case)
        if size:
            starts = starts & ~(2ULL << at) | 1ULL << (at + size)
    return starts


cdef inline uint64_t gpt2_starts(const Window* w, const uint8_t* data, bint lone_digits) noexcept nogil:
    # A lone digit ends the text on its left and begins a new one on its right.
    cdef uint64_t alone = w.end | w.number if lone_digits else w.end
    cdef uint64_t visible = ~(w.white | alone)
    cdef uint64_t other = visible & ~(w.letter | w.number)
    cdef uint64_t starts = (run_starts(w.letter) | run_starts(w.number) | run_starts(other)) & ~(w.space << 1)
    starts |= run_starts(w.white) | white_before(visible, w) | alone
    return with_contractions(starts & ~w.tail, w, data, False)


cdef inline uint64_t llama3_starts(
    const Window* w, const uint8_t* data, const uint8_t* classes, int max_digits, Carry* carry
) noexcept nogil:
    cdef uint64_t visible = ~(w.white | w.end)
    cdef uint64_t other = visible & ~(w.letter | w.number)
    cdef uint64_t blank = w.white & ~w.newline
    cdef uint64_t starts = run_starts(other) & ~(w.space << 1) & ~w.tail
    cdef uint64_t absorbed, pending, bit
    cdef const uint8_t* ahead

    # Letters take one blank before them, or one sign that would start a word. Adding skips the sign's tail.
    starts |= run_starts(w.letter) & ~(blank << 1) & ~((starts << 1) + w.tail)

    # Signs take the newlines that follow them. Adding clears a run of bits from its first.
    absorbed = w.newline & ~(w.newline + (w.newline & (other << 1 & DECIDED | carry.absorbed)))
    carry.absorbed = absorbed >> STEP & 1ULL << (BEHIND - 1)
    starts |= run_starts(w.white & ~absorbed) | white_before(visible, w) & blank | w.end

    # Other whitespace is cut after its last newline.
    pending = blank & w.newline << 1 & DECIDED & ~starts
    while pending:
        ahead = classes + lowest_bit(pending)
        bit = pending & -pending
        pending ^= bit
        while ahead[0] & (WHITE | NEWLINE) == WHITE:
            ahead += 1
        if not ahead[0] & NEWLINE:
            starts |= bit

    pending = w.number & ~w.tail & DECIDED
    if max_digits == 1:
        starts |= pending
        pending = 0
    while pending:
        bit = pending & -pending
        pending ^= bit
        carry.digits = 1 if carry.digits == max_digits or not bit & w.number << 1 else carry.digits + 1
        starts |= bit if carry.digits == 1 else 0
    return with_contractions(starts & ~w.tail, w, data, True)


cdef inline uint64_t bert_starts(const Window* w) noexcept nogil:
    cdef uint64_t word = w.letter | w.number
    cdef uint64_t signs = ~(word | w.space | w.tail)
    return (run_starts(word) | signs) & ~(w.space << 1) | run_starts(w.space) | w.end


include "matchers.pxi"


cdef void find_by_spaces(int pattern, const Words* words, uint8_t* bitmap) noexcept nogil:
    cdef const uint8_t* data
    cdef uint64_t starts, spaces, letters, doubtful
    cdef uint32_t pair
    cdef size_t group
    for group in range(words.text.size // 64 + 1):
        data = words.text.data + 64 * group
        spaces = between(data, c' ', c' ')
        starts = between(data, TEXT_END, TEXT_END) | between(data - 1, TEXT_END, TEXT_END)
        starts |= spaces if pattern == METASPACE else 0
        if words.joined_pairs != NULL:
            # Nearly all pairs that end in a letter of a small alphabet are joined, so those are not tried.
            letters = between(data, c'a', c'z') | between(data, c'A', c'Z')
            doubtful = ~(starts | letters | between(data, 0x80, 0xDF))
            while doubtful:
                pair = pair_at(data + lowest_bit(doubtful))
                starts |= doubtful & -doubtful & (words.joined_pairs[pair // 8] >> pair % 8 & 1) - 1ULL
                doubtful &= doubtful - 1
        store64(bitmap + 8 * group, starts)


cdef void find_by_classes(int pattern, const Words* words, uint8_t* bitmap, size_t room) noexcept nogil:
    # Offset 0 is BEHIND bytes before the text, except in `bitmap` and `doubts`.
    cdef size_t stride = room // 8, windows = words.text.size // STEP + 1, i, at
    cdef size_t span = (windows * STEP + 8 + 63) & ~<size_t>63
    cdef const uint8_t* data = words.text.data - BEHIND
    cdef uint8_t* cuts = bitmap + stride
    cdef uint8_t* doubts = cuts + stride
    cdef uint8_t* planes = doubts + stride
    cdef uint8_t* classes = planes + room
    cdef bint amended = O200K <= pattern <= DEEPSEEK
    cdef int max_digits = 1 if pattern == QWEN2 or pattern == TEKKEN else 3
    cdef Carry carry = Carry(0, 0)
    cdef Window window
    cdef uint64_t starts, marks
    classify(data, span, classes_of[pattern], words.can_cut, classes, cuts)
    transpose(classes, span, planes, stride)
    for i in range(windows):
        at = i * (STEP // 8)
        window = window_at(planes + at, stride)
        if amended:
            marks = window.space & window.letter
            window.space ^= marks
            if pattern == DEEPSEEK:
                starts = deepseek_doubts(&window, data + i * STEP)
            else:
                starts = cased_doubts(&window, marks, data + i * STEP)
            store64(doubts + at, (starts & DECIDED) >> BEHIND)
        if pattern == GPT2 or pattern == GPT2_DIGITS:
            starts = gpt2_starts(&window, data + i * STEP, pattern == GPT2_DIGITS)
        elif pattern == BERT:
            starts = bert_starts(&window)
        else:
            starts = llama3_starts(&window, data + i * STEP, classes + i * STEP, max_digits, &carry)
        store64(bitmap + at, (starts | load64(cuts + at)) >> BEHIND)
    if amended:
        store64(doubts + windows * (STEP // 8), 0)
        settle_doubts(pattern, &words.text, classes + BEHIND, doubts, bitmap)
        for i in range(words.text.size // 64 + 1 if words.can_cut != NULL else 0):
            marks = load64(cuts + 8 * i) >> BEHIND | <uint64_t>cuts[8 * i + 8] << (64 - BEHIND)
            store64(bitmap + 8 * i, load64(bitmap + 8 * i) | marks)


cdef inline size_t padded(size_t size) noexcept nogil:
    return (size + 255) & ~<size_t>63


cdef bint reserve(Words* words, size_t size) noexcept nogil:
    """One allocation holds the starts, eleven bitmaps and the classes."""
    if size < words.capacity:
        return True
    free(words.memory)
    words.capacity = 0
    size += size // 4 + 1
    words.memory = <uint8_t*>malloc(6 * padded(size) + padded(size) // 2 + 256)
    if words.memory == NULL:
        return False
    words.starts = <uint32_t*>(words.memory + (-<size_t>words.memory & 63))
    words.capacity = size
    return True


cdef void free_words(Words* words) noexcept nogil:
    free(words.memory)
    free_text(&words.text)
    memset(words, 0, sizeof(Words))


cdef int read_block(const Block* block, bint prefix_space, Text* text) noexcept nogil:
    text.size = 0
    if not make_room(text, block.max_bytes):
        return NO_MEMORY
    cdef Py_ssize_t size = write_block(block, prefix_space, text.data)
    if size < 0:
        return BAD_TEXT
    text.size = size
    close_text(text)
    return OK


cdef int split_text(int pattern, Words* words) noexcept nogil:
    cdef size_t size = words.text.size
    if not reserve(words, size):
        return NO_MEMORY
    cdef uint8_t* bitmap = <uint8_t*>(words.starts + padded(words.capacity))
    if pattern == METASPACE or pattern == UNSPLIT:
        find_by_spaces(pattern, words, bitmap)
    else:
        find_by_classes(pattern, words, bitmap, padded(words.capacity))
    # The padding's first byte starts a word too, which closes the last real one.
    bitmap[size // 8] &= (2 << size % 8) - 1
    words.count = positions(bitmap, size // 8 + 1, words.starts) - 1
    return OK


cdef int split_block(const Block* block, int pattern, Words* words) noexcept nogil:
    cdef int status = read_block(block, False, &words.text)
    return split_text(pattern, words) if status == OK else status


cdef int pattern_named(str name) except -1:
    if name not in PATTERNS + OTHER_SPLITS:
        raise InvalidValueError(f"unknown pattern {name!r}; the patterns are {', '.join(PATTERNS)}")
    cdef int pattern = (PATTERNS + OTHER_SPLITS).index(name)
    if O200K <= pattern <= BERT:
        from flakemill.tokenizers._native.split_tables import tables_for

        classes, details = tables_for(name)  # which it keeps
        classes_of[pattern], details_of[pattern] = <uint8_t*>items_of(classes), <uint8_t*>items_of(details)
    else:
        classes_of[pattern] = class_for_digits if pattern == GPT2_DIGITS else class_of
    return pattern


cdef bytes cut_after(int pattern):
    return None if pattern < O200K else VISIBLE_ASCII


def split(text, pattern="gpt2"):
    """The words of `text`, as UTF-8."""
    cdef TextBatch batch
    cdef Words words
    cdef Py_ssize_t block, i
    cdef int status, number = pattern_named(pattern)
    found = []
    memset(&words, 0, sizeof(Words))
    try:
        for batch in read_batches([text], cut_after=cut_after(number)):
            for block in range(batch.block_count):
                status = split_block(batch.blocks + block, number, &words)
                if status != OK:
                    batch.fail(status)
                for i in range(words.count - batch.blocks[block].text_ends):
                    found.append(words.text.data[words.starts[i]:words.starts[i + 1]])
    finally:
        free_words(&words)
    return found

# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
r"""Finds where words start, 56 bytes at a time, with bit operations in place of these expressions:

gpt2         's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
gpt2-digits  every digit on its own, and gpt2 on each stretch between digits
llama3       (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*
             |\s*[\r\n]+|\s+(?!\S)|\s+
qwen2        llama3 with \p{N} for \p{N}{1,3}

Bit i of a mask stands for byte i of a window, so `mask << 1` marks the bytes that follow those of `mask`.
"""

from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from flakemill._native.characters cimport (
    NEWLINE, WHITE, class_for_digits, class_of, classify, positions, transpose
)
from flakemill._native.intrinsics cimport load64, lowest_bit, store64
from flakemill._native.texts cimport BAD_TEXT, NO_MEMORY, OK, TEXT_END, TextBatch, write_block

from flakemill.errors import InvalidValueError
from flakemill._native.texts import read_batches

PATTERNS = ("gpt2", "gpt2-digits", "llama3", "qwen2")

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


cdef inline size_t padded(size_t size) noexcept nogil:
    return (size + 255) & ~<size_t>63


cdef bint reserve(Words* words, Py_ssize_t size) noexcept nogil:
    """One allocation holds the starts, the text, its classes, and ten bitmaps."""
    if size <= words.capacity:
        return True
    free(words.memory)
    words.capacity = 0
    size += size // 4
    cdef size_t room = padded(size)
    words.memory = <uint8_t*>malloc(7 * room + room // 4 + 256)
    if words.memory == NULL:
        return False
    words.starts = <uint32_t*>(words.memory + (-<size_t>words.memory & 63))
    words.data = <uint8_t*>(words.starts + room) + 64
    memset(words.data - 64, TEXT_END, 64)
    words.capacity = size
    return True


cdef void free_words(Words* words) noexcept nogil:
    free(words.memory)
    memset(words, 0, sizeof(Words))


cdef int split_block(const Block* block, int pattern, bint prefix_space, Words* words) noexcept nogil:
    if not reserve(words, block.max_bytes):
        return NO_MEMORY
    cdef Py_ssize_t size = write_block(block, prefix_space, words.data)
    if size < 0:
        return BAD_TEXT

    # From here on, offset 0 is BEHIND bytes before the text.
    cdef size_t room = padded(words.capacity), stride = room // 8, i
    cdef size_t windows = <size_t>size // STEP + 1, span = (windows * STEP + 8 + 63) & ~<size_t>63
    cdef const uint8_t* data = words.data - BEHIND
    cdef uint8_t* classes = words.data + room
    cdef uint8_t* planes = classes + room
    cdef uint8_t* cuts = planes + room
    cdef uint8_t* bitmap = cuts + stride
    cdef Carry carry = Carry(0, 0)
    cdef Window window
    cdef uint64_t starts
    memset(words.data + size, TEXT_END, 128)
    cdef const uint8_t* table = class_for_digits if pattern == GPT2_DIGITS else class_of
    classify(data, span, table, words.can_cut, classes, cuts)
    transpose(classes, span, planes, stride)
    for i in range(windows):
        window = window_at(planes + i * (STEP // 8), stride)
        if pattern == GPT2 or pattern == GPT2_DIGITS:
            starts = gpt2_starts(&window, data + i * STEP, pattern == GPT2_DIGITS)
        else:
            starts = llama3_starts(
                &window, data + i * STEP, classes + i * STEP, 3 if pattern == LLAMA3 else 1, &carry
            )
        store64(bitmap + i * (STEP // 8), (starts | load64(cuts + i * (STEP // 8))) >> BEHIND)

    # The padding's first byte starts a word too, which closes the last real one.
    bitmap[size // 8] &= (2 << size % 8) - 1
    words.count = positions(bitmap, size // 8 + 1, words.starts) - 1
    words.size = size
    return OK


cdef int pattern_named(str name) except -1:
    if name not in PATTERNS:
        raise InvalidValueError(f"unknown pattern {name!r}; the patterns are {', '.join(PATTERNS)}")
    return PATTERNS.index(name)


def split(text, pattern="gpt2"):
    """The words of `text`, as UTF-8."""
    cdef TextBatch batch
    cdef Words words
    cdef Py_ssize_t block, i
    cdef int status
    found = []
    memset(&words, 0, sizeof(Words))
    try:
        for batch in read_batches([text]):
            for block in range(batch.block_count):
                status = split_block(batch.blocks + block, pattern_named(pattern), False, &words)
                if status != OK:
                    batch.fail(status)
                for i in range(words.count - batch.blocks[block].text_ends):
                    found.append(words.data[words.starts[i]:words.starts[i + 1]])
    finally:
        free_words(&words)
    return found

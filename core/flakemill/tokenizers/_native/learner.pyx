# cython: cdivision=True, auto_pickle=False
"""Incremental byte-pair merging. The design is in learner.pxd."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcmp, memcpy

from flakemill._native.intrinsics cimport prefer_huge_pages, prefetch

from flakemill.errors import InvalidValueError

cdef enum:
    # Pair numbers 0 and 1 are these marks. The 256 * 256 pairs of bytes follow, and then the later pairs.
    WORD_END = 0
    INSIDE = 1
    FIRST_BYTE_PAIR = 2
    MAX_CELLS = 2000000000  # each cell can give rise to two pairs, whose numbers have 32 bits
    POLL_WORK = 1 << 20  # cells visited between looks at Ctrl-C
    LOOKAHEAD = 12

# Hugging Face numbers the bytes that print as themselves first, and ties are decided by these numbers.
cdef uint8_t[256] ID_OF_BYTE
for number, byte in enumerate([*range(33, 127), *range(161, 173), *range(174, 256), *range(33),
                               *range(127, 161), 173]):
    ID_OF_BYTE[byte] = number


cdef bint reserve(void* array, size_t* capacity, size_t count, size_t item_size) noexcept nogil:
    cdef void* memory
    if count <= capacity[0]:
        return True
    count = max(count, capacity[0] + capacity[0] // 2)
    memcpy(&memory, array, sizeof(memory))
    memory = realloc(memory, count * item_size) if count <= (<size_t>-1) // item_size else NULL
    if memory == NULL:
        return False
    prefer_huge_pages(memory, count * item_size)
    memcpy(array, &memory, sizeof(memory))
    capacity[0] = count
    return True


cdef inline int require(void* array, size_t* capacity, size_t count, size_t item_size) except -1 nogil:
    if count > capacity[0] and not reserve(array, capacity, count, item_size):
        with gil:
            raise MemoryError
    return 0


cdef inline bint beats(const Candidate* one, const Candidate* other) noexcept nogil:
    return one.count > other.count or (one.count == other.count and one.order < other.order)


cdef void replace_top(Candidate* heap, size_t count, Candidate moved) noexcept nogil:
    cdef size_t at = 0, child = 1
    while child < count:
        child += child + 1 < count and beats(&heap[child + 1], &heap[child])
        if not beats(&heap[child], &moved):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = moved


@cython.final
cdef class Learner:
    def __cinit__(self, size_t size):
        if size > MAX_CELLS:
            raise InvalidValueError(
                f"the corpus has {size:,} bytes of distinct words, and training takes at most "
                f"{<size_t>MAX_CELLS:,}; train on a sample of it"
            )
        self.cell_capacity = size + 1
        self.text = <uint8_t*>malloc(self.cell_capacity)
        self.cells = <Cell*>malloc(self.cell_capacity * sizeof(Cell))
        self.pair_count = self.pair_capacity = FIRST_BYTE_PAIR + 256 * 256
        self.pairs = <Pair*>calloc(self.pair_capacity, sizeof(Pair))
        self.token_count = self.token_capacity = 256
        self.tokens = <Token*>malloc(self.token_capacity * sizeof(Token))
        if not (self.text and self.cells and self.pairs and self.tokens):
            raise MemoryError
        prefer_huge_pages(self.cells, self.cell_capacity * sizeof(Cell))
        for token in range(256):
            self.tokens[token] = Token(0, 1, 0, 0, 0)
        # So that the first word, like every other, comes after the end of a word.
        self.cells[0] = Cell(WORD_END, 0)
        self.cell_count = 1

    def __dealloc__(self):
        free(self.text)
        free(self.cells)
        free(self.tokens)
        free(self.pairs)
        free(self.places)
        free(self.sightings)
        free(self.heap)

    cdef int add_word(self, const uint8_t* word, size_t length, uint32_t count) except -1 nogil:
        cdef Cell* cells = self.cells + self.cell_count
        cdef size_t i
        cdef uint32_t pair
        memcpy(self.text + self.cell_count, word, length)
        for i in range(length - 1):
            pair = FIRST_BYTE_PAIR + 256 * ID_OF_BYTE[word[i]] + ID_OF_BYTE[word[i + 1]]
            cells[i] = Cell(pair, count)
            self.pairs[pair].count += count
            self.pairs[pair].size += 1
        cells[length - 1] = Cell(WORD_END, count)
        self.cell_count += length
        return self.poll(length)

    cdef list learn(self, size_t limit, uint64_t min_freq, object reserved, object progress):
        # No text holds the byte 0xFF, so a token with one cannot be made anyway.
        cdef bytes joined = b"".join([name + b"\xff" for name in reserved if b"\xff" not in name])
        cdef uint32_t pair = 0
        cdef Token token
        cdef size_t i
        cdef const uint8_t* spelling
        self.reserved, self.reserved_size = joined, len(joined)
        self.min_freq = max(min_freq, 1u)
        self.progress = progress
        with nogil:
            self.index_byte_pairs()
            while self.token_count - 256 < limit and self.next_pair(&pair):
                self.merge(pair)
        merges = []
        for i in range(256, self.token_count):
            token = self.tokens[i]
            spelling = self.text + token.start
            merges.append((spelling[:token.left_length], spelling[token.left_length:token.length]))
        return merges

    cdef inline int poll(self, size_t work) except -1 nogil:
        self.unpolled_work += work
        if self.unpolled_work >= POLL_WORK:
            self.unpolled_work = 0
            with gil:
                PyErr_CheckSignals()
                if self.progress is not None:
                    self.progress(self.token_count - 256)
        return 0

    cdef int index_byte_pairs(self) except -1 nogil:
        cdef size_t i
        cdef Pair* pair
        self.floor = self.min_freq + 1
        for i in range(256 * 256):
            pair = &self.pairs[FIRST_BYTE_PAIR + i]
            pair.left, pair.right, pair.first = i // 256, i % 256, self.place_count
            self.place_count += pair.size
            pair.size = 0
            self.floor = max(self.floor, pair.count + 1)
        require(&self.places, &self.place_capacity, self.place_count, sizeof(uint32_t))
        for i in range(self.cell_count):
            if self.cells[i].pair != WORD_END:
                pair = &self.pairs[self.cells[i].pair]
                self.places[pair.first + pair.size] = i
                pair.size += 1
            if i % POLL_WORK == 0:
                self.poll(i)
        return 0

    cdef int next_pair(self, uint32_t* best) except -1 nogil:
        """Find the pair with the highest count, and of those the lowest ids. Return 0 if none is left."""
        cdef Candidate top
        cdef uint64_t count
        cdef size_t i
        while True:
            while self.heap_count:
                top = self.heap[0]
                count = self.pairs[top.pair].count
                if self.floor <= count < top.count:
                    replace_top(self.heap, self.heap_count, Candidate(count, top.order, top.pair))
                else:
                    self.heap_count -= 1
                    replace_top(self.heap, self.heap_count, self.heap[self.heap_count])
                    if count == top.count:
                        best[0] = top.pair
                        return 1
                self.poll(16)
            # Most pairs are too rare ever to win. They stay out of the heap until it has nothing better.
            if self.floor == self.min_freq:
                return 0
            self.floor = max(self.floor // 4, self.min_freq)
            for i in range(FIRST_BYTE_PAIR, self.pair_count):
                if self.pairs[i].count >= self.floor and self.pairs[i].size:
                    self.push(i)
                self.poll(1)

    cdef int push(self, uint32_t number) except -1 nogil:
        cdef const Pair* pair = &self.pairs[number]
        cdef Candidate candidate = Candidate(pair.count, <uint64_t>pair.left << 32 | pair.right, number)
        cdef size_t at = self.heap_count
        self.heap_count += 1
        require(&self.heap, &self.heap_capacity, self.heap_count, sizeof(Candidate))
        while at and beats(&candidate, &self.heap[(at - 1) // 2]):
            self.heap[at] = self.heap[(at - 1) // 2]
            at = (at - 1) // 2
        self.heap[at] = candidate
        return 0

    cdef int merge(self, uint32_t number) except -1 nogil:
        cdef Pair pair = self.pairs[number]
        cdef const uint32_t* places = self.places + pair.first
        cdef uint32_t left_length = self.tokens[pair.left].length
        cdef uint32_t length = left_length + self.tokens[pair.right].length
        cdef uint32_t token = self.token_count, place, previous, weight, lost, other
        cdef size_t i, first_new = self.pair_count
        cdef Cell* cells = self.cells

        self.pairs[number].size = 0
        if self.is_reserved(places[0], length):
            return 0
        self.token_count += 1
        require(&self.tokens, &self.token_capacity, self.token_count, sizeof(Token))
        require(&self.pairs, &self.pair_capacity, first_new + 2 * self.token_count, sizeof(Pair))
        require(&self.sightings, &self.sighting_capacity, 2 * <size_t>pair.size, sizeof(Sighting))
        self.tokens[token] = Token(places[0], length, left_length, 0, 0)
        self.sighting_count = 0

        for i in range(pair.size):
            if i + LOOKAHEAD < pair.size:
                prefetch(&cells[places[i + LOOKAHEAD] - 1])
                prefetch(&cells[places[i + LOOKAHEAD] + length - 1])
            place = places[i]
            if cells[place].pair != number:
                continue
            weight = cells[place].weight

            previous = place - 1
            previous -= cells[previous].weight if cells[previous].pair == INSIDE else 0
            lost = cells[previous].pair
            if lost != WORD_END:
                self.pairs[lost].count -= weight
                other = self.pairs[lost].left
                cells[previous].pair = self.sight(
                    &self.tokens[other].pair_as_left, first_new, other, token, previous
                )

            lost = cells[place + left_length].pair
            if lost != WORD_END:
                self.pairs[lost].count -= weight
                other = self.pairs[lost].right
                cells[place].pair = self.sight(
                    &self.tokens[other].pair_as_right, first_new, token, other, place
                )
            else:
                cells[place].pair = WORD_END

            cells[place + left_length].pair = INSIDE
            cells[place + length - 1] = Cell(INSIDE, length - 1)
        self.index_new_pairs(first_new)
        return self.poll(4 * <size_t>pair.size)

    cdef inline uint32_t sight(
        self, uint32_t* known, size_t first_new, uint32_t left, uint32_t right, uint32_t place
    ) noexcept nogil:
        """Count one occurrence of a pair that holds the newest token, and return the pair's number."""
        cdef uint32_t number = known[0]
        if number < first_new:
            number = known[0] = self.pair_count
            self.pairs[number] = Pair(0, 0, 0, left, right)
            self.pair_count += 1
        self.pairs[number].count += self.cells[place].weight
        self.pairs[number].size += 1
        self.sightings[self.sighting_count] = Sighting(number, place)
        self.sighting_count += 1
        return number

    cdef int index_new_pairs(self, size_t first_new) except -1 nogil:
        cdef size_t i
        cdef Pair* pair
        require(&self.places, &self.place_capacity, self.place_count + self.sighting_count, sizeof(uint32_t))
        for i in range(first_new, self.pair_count):
            pair = &self.pairs[i]
            pair.first = self.place_count
            self.place_count += pair.size
            pair.size = 0
            if pair.count >= self.floor:
                self.push(i)
        for i in range(self.sighting_count):
            pair = &self.pairs[self.sightings[i].pair]
            self.places[pair.first + pair.size] = self.sightings[i].place
            pair.size += 1
        return 0

    cdef bint is_reserved(self, size_t start, size_t length) noexcept nogil:
        cdef size_t end, begin = 0
        for end in range(self.reserved_size):
            if self.reserved[end] == 0xFF:
                if end - begin == length and memcmp(self.reserved + begin, self.text + start, length) == 0:
                    return True
                begin = end + 1
        return False

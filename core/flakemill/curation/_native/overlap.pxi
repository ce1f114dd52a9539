# Part of kernels.pyx: finds the n-grams of evaluation items in a text.
#
# An n-gram is known by its letters alone, so "e-mail", "e mail" and "email" are equal. In a text it has to
# start and end with a word. A filter of how n-grams begin rules out nearly every start.

cdef enum:
    SIZES = 4  # of beginnings: under 8 bytes, 8, 16 and 32
    AHEAD = 128


# What is known of each word of the items. An n-gram goes by its first word's number, counted from one.
cdef struct ItemWord:
    uint64_t key  # of the n-gram that starts here
    uint32_t item
    uint32_t twin  # the next n-gram with that key
    uint32_t length  # of the n-gram, which is above n in a script without spaces


cdef struct Item:
    uint32_t first_word, words
    size_t weight


# How far one text has got. An entry holds only if it bears that text's stamp.
cdef struct Progress:
    uint32_t stamp
    uint32_t* found  # by n-gram
    uint32_t* covered  # by word
    uint64_t* totals  # by item: the stamp, and its covered words


# A Bloom filter with three bits of one word for each key.
cdef struct Filter:
    uint64_t* words
    size_t keys
    int shift


cdef inline uint64_t filter_bits(uint64_t key) noexcept nogil:
    return <uint64_t>1 << (key & 63) | <uint64_t>1 << (key >> 6 & 63) | <uint64_t>1 << (key >> 12 & 63)


cdef inline bint may_hold(Filter beginnings, uint64_t key) noexcept nogil:
    return beginnings.words[key >> beginnings.shift] & filter_bits(key) == filter_bits(key)


cdef inline int size_class(size_t size) noexcept nogil:
    return (size >= 8) + (size >= 16) + (size >= 32)


cdef inline uint64_t beginning(const uint8_t* letters, int kind, size_t shortest) noexcept nogil:
    """From 8 bytes on, this is also the state of `hash_bytes` after so many."""
    if kind == 0:
        return hash_end(SEED, letters, shortest)
    cdef uint64_t state = scramble(SEED ^ load64(letters))
    if kind > 1:
        state = scramble(state ^ load64(letters + 8))
    return scramble(scramble(state ^ load64(letters + 16)) ^ load64(letters + 24)) if kind > 2 else state


cdef inline void flag_starts(
    Words words, Filter known, int kind, size_t shortest, uint8_t* flags
) noexcept nogil:
    """Some words at a time, so that the filter's memory is on its way before it is tested."""
    cdef uint64_t[AHEAD] keys
    cdef size_t first = 0, count, i
    while known.keys and first < words.count:
        count = min(words.count - first, <size_t>AHEAD)
        for i in range(count):
            keys[i] = beginning(words.letters + words.starts[first + i], kind, shortest)
            prefetch(known.words + (keys[i] >> known.shift))
        for i in range(count):
            flags[first + i] |= may_hold(known, keys[i]) << kind
        first += count


@cython.final
cdef class Overlap(Kernel):
    """A row is an int64: the number of the first item that the text covers enough of, or -1."""

    cdef size_t n, word_count, item_count, shortest, longest
    cdef double coverage
    cdef ItemWord* words
    cdef Item* items
    cdef uint32_t* slots
    cdef int bits
    cdef Filter[SIZES] beginnings

    def __init__(self, list items not None, size_t n, double coverage):
        """`items` holds UTF-8."""
        cdef Scratch scratch
        cdef int use, kind, bits
        self.row_type, self.n, self.coverage, self.shortest = "i8", max(n, 1), coverage, 7
        self.item_count = len(items)
        self.items = <Item*>zeroed(self.item_count, sizeof(Item))
        memset(&scratch, 0, sizeof(Scratch))
        try:
            self.count_words(&scratch, items)
            self.bits = table_bits(self.word_count)
            self.words = <ItemWord*>zeroed(self.word_count + 1, sizeof(ItemWord))
            self.slots = <uint32_t*>zeroed(<size_t>1 << self.bits, 4)
            for kind in range(SIZES):
                bits = table_bits(self.beginnings[kind].keys // 4 + 64)
                self.beginnings[kind].words = <uint64_t*>zeroed(<size_t>1 << bits, 8)
                self.beginnings[kind].shift = 64 - bits
            for item in reversed(range(self.item_count)):  # so that twins follow in order
                self.add_item(item, item_words(&scratch, items[item]))
        finally:
            for use in range(<int>USES):
                free(scratch.memory[use])

    def __dealloc__(self):
        cdef int kind
        free(self.words)
        free(self.items)
        free(self.slots)
        for kind in range(SIZES):
            free(self.beginnings[kind].words)

    def word_counts(self):
        return [self.items[item].weight / <double>WORD for item in range(self.item_count)]

    cdef int count_words(self, Scratch* scratch, list items) except -1:
        cdef Words words
        cdef Run run
        cdef size_t item, size
        for item in range(self.item_count):
            words = item_words(scratch, items[item])
            self.items[item] = Item(self.word_count + 1, words.count, words.weight)
            self.word_count += words.count
            if self.word_count >= 1 << 31:
                raise MemoryError
            run = Run(0, 0, 0, 0)
            while next_run(&words, self.n, &run):
                size = words.starts[run.end] - words.starts[run.first]
                self.shortest, self.longest = min(self.shortest, size), max(self.longest, size)
                self.beginnings[size_class(size)].keys += max(size // 32, 1)
        return 0

    cdef void add_item(self, size_t item, Words words) noexcept:
        cdef Run run = Run(0, 0, 0, 0)
        cdef size_t number, size
        cdef uint64_t key
        cdef uint32_t* slot
        while next_run(&words, self.n, &run):
            number = self.items[item].first_word + run.first
            size = words.starts[run.end] - words.starts[run.first]
            key = hash_bytes(words.letters + words.starts[run.first], size)
            slot = self.slot_for(key)
            self.words[number] = ItemWord(key, item, slot[0], run.end - run.first)
            slot[0] = number
            self.add_beginning(words.letters + words.starts[run.first], size)

    cdef void add_beginning(self, const uint8_t* letters, size_t size) noexcept:
        """The longest of the SIZES that fits, and beyond those every further 32 bytes."""
        cdef Filter beginnings = self.beginnings[size_class(size)]
        cdef uint64_t state = beginning(letters, size_class(size), self.shortest)
        cdef size_t at = 32
        while True:
            if at % 32 == 0:
                beginnings.words[state >> beginnings.shift] |= filter_bits(state)
            if at + 8 > size:
                break
            state = scramble(state ^ load64(letters + at))
            at += 8

    cdef inline uint32_t* slot_for(self, uint64_t key) noexcept nogil:
        cdef size_t at = slot_of(key, self.bits)
        while self.slots[at] and self.words[self.slots[at]].key != key:
            at = at + 1 & (<size_t>1 << self.bits) - 1
        return self.slots + at

    cdef int process(self, Scratch* scratch, Text text, void* row, Text* rewritten) noexcept nogil:
        cdef Words words
        cdef Progress progress
        if fold_words(scratch, text, &words) or self.start_progress(scratch, &progress):
            return NO_MEMORY
        cdef uint8_t* sizes = <uint8_t*>room(scratch, EDGES, words.count)
        if sizes == NULL:
            return NO_MEMORY
        memset(sizes, 0, words.count)
        # With a constant size, each call becomes a short loop of its own.
        flag_starts(words, self.beginnings[0], 0, self.shortest, sizes)
        flag_starts(words, self.beginnings[1], 1, 0, sizes)
        flag_starts(words, self.beginnings[2], 2, 0, sizes)
        flag_starts(words, self.beginnings[3], 3, 0, sizes)
        cdef int64_t item = -1
        cdef size_t word
        for word in range(words.count):
            if unlikely(sizes[word]):
                item = self.match_at(&words, word, sizes[word], &progress)
                if item >= 0:
                    break
        (<int64_t*>row)[0] = item
        return OK

    cdef int64_t match_at(
        self, const Words* words, size_t first, int sizes, Progress* progress
    ) noexcept nogil:
        """Try each word's end that a beginning of those sizes can reach."""
        cdef const uint8_t* letters = words.letters + words.starts[first]
        cdef size_t end, size, at = 0
        cdef size_t reach = self.longest if sizes & 8 else 31 if sizes & 4 else 15 if sizes & 2 else 7
        cdef uint64_t state = SEED
        cdef uint32_t gram
        cdef int64_t item
        for end in range(first + 1, words.count + 1):
            size = words.starts[end] - words.starts[first]
            if size > reach:
                break
            while at + 8 < size:
                state = scramble(state ^ load64(letters + at))
                at += 8
                if at % 32 == 0 and not may_hold(self.beginnings[SIZES - 1], state):
                    return -1
            if sizes >> size_class(size) & 1:
                gram = self.slot_for(hash_end(state, letters + at, size - at))[0]
                item = self.cover(gram, progress) if gram else -1
                if item >= 0:
                    return item
        return -1

    cdef int start_progress(self, Scratch* scratch, Progress* progress) noexcept nogil:
        if self.coverage == 0:
            return OK
        progress.found = <uint32_t*>room(scratch, FIRSTS, 4 * (self.word_count + 1))
        progress.covered = <uint32_t*>room(scratch, PLACES, 4 * (self.word_count + 1))
        progress.totals = <uint64_t*>room(scratch, COUNTS, 8 * self.item_count)
        if progress.found == NULL or progress.covered == NULL or progress.totals == NULL:
            return NO_MEMORY
        progress.found[0] += 1  # no n-gram has this number, so the place counts this thread's texts
        progress.stamp = progress.found[0]
        return OK

    cdef int64_t cover(self, uint32_t gram, Progress* progress) noexcept nogil:
        """Count an n-gram towards every item that has it. Return the first that is now covered enough."""
        cdef size_t word, item
        cdef uint64_t total
        if self.coverage == 0:
            return self.words[gram].item
        if progress.found[gram] == progress.stamp:
            return -1
        progress.found[gram] = progress.stamp
        while gram:
            item = self.words[gram].item
            total = max(progress.totals[item], <uint64_t>progress.stamp << 32)
            for word in range(gram, gram + self.words[gram].length):
                total += progress.covered[word] != progress.stamp
                progress.covered[word] = progress.stamp
            progress.totals[item] = total
            if share(<uint32_t>total, self.items[item].words) >= self.coverage:
                return item
            gram = self.words[gram].twin
        return -1


cdef Words item_words(Scratch* scratch, bytes item) except *:
    cdef Words words
    cdef uint8_t* data = padded_room(scratch, TEXT, len(item)) if len(item) <= MAX_BYTES else NULL
    if data == NULL:
        raise MemoryError
    memcpy(data, <const char*>item, len(item))
    if fold_words(scratch, ended(data, len(item)), &words):
        raise MemoryError
    return words

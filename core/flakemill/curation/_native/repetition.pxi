# Part of kernels.pyx: how much of a text is repeated lines, paragraphs and runs of words.

# Things that may repeat, in the order of the text.
cdef struct Items:
    uint64_t* keys
    uint32_t* places
    uint32_t* firsts  # the first item with the same key
    uint32_t* counts  # at a first item, how many have its key
    uint32_t* slots
    size_t count


cdef struct Repeats:
    double by_count
    size_t characters


cdef int make_items(Scratch* scratch, size_t most, Items* items) noexcept nogil:
    items[0] = Items(
        <uint64_t*>room(scratch, KEYS, 8 * most), <uint32_t*>room(scratch, PLACES, 4 * most),
        <uint32_t*>room(scratch, FIRSTS, 4 * most), <uint32_t*>room(scratch, COUNTS, 4 * most),
        <uint32_t*>room(scratch, SLOTS, <size_t>8 << table_bits(most)), 0,
    )
    return OK if items.keys and items.places and items.firsts and items.counts and items.slots else NO_MEMORY


cdef void group(Items* items) noexcept nogil:
    """Fill in `firsts` and `counts`."""
    cdef Items local = items[0]
    cdef int bits = table_bits(local.count) + 1
    cdef size_t i, slot, first, mask = (<size_t>1 << bits) - 1
    memset(local.slots, 0xFF, <size_t>4 << bits)
    memset(local.counts, 0, 4 * local.count)
    for i in range(local.count):
        slot = slot_of(local.keys[i], bits)
        first = min(local.slots[slot], i)  # a free slot stands for the item itself, which spares a branch
        while unlikely(local.keys[first] != local.keys[i]):
            slot = slot + 1 & mask
            first = min(local.slots[slot], i)
        local.slots[slot] = local.firsts[i] = first
        local.counts[first] += 1


cdef Repeats repeated_lines(const Layout* layout, Items* items, bint paragraphs) noexcept nogil:
    """The later copies. Here `places` holds each item's length."""
    cdef size_t i, count = 0, copies = 0, characters = 0
    cdef const Line* line
    cdef uint64_t key
    for i in range(layout.line_count):
        line = layout.lines + i
        key = hash_bytes(line.start, line.end - line.start)
        if paragraphs and not line.starts_paragraph:
            items.keys[count - 1] = hash_pair(items.keys[count - 1], key)
            items.places[count - 1] += 1 + line.characters
        else:
            items.keys[count], items.places[count] = key, line.characters
            count += 1
    items.count = count
    group(items)
    for i in range(count):
        if items.firsts[i] != i:
            copies += 1
            characters += items.places[i]
    return Repeats(share(copies, count), characters)


cdef void lengthen(Items* items, bint all_repeat) noexcept nogil:
    """From n-grams to (n + 1)-grams, of which only those can repeat whose two n-grams both do."""
    cdef Items local = items[0]
    cdef size_t i, count = 0
    cdef bint here, last = all_repeat or (local.count and local.counts[0] > 1)
    for i in range(1, local.count):
        here = all_repeat or local.counts[local.firsts[i]] > 1
        local.keys[count] = hash_pair(local.keys[i - 1], local.keys[i])
        local.places[count] = local.places[i - 1]
        count += last & here & (local.places[i] == local.places[i - 1] + 1)
        last = here
    items.count = count
    group(items)


cdef size_t run_length(const Layout* layout, size_t first, size_t words) noexcept nogil:
    cdef size_t word, total = 0
    for word in range(first, first + words):
        total += word_length(layout, word)
    return total


cdef size_t in_top_gram(const Layout* layout, const Items* items, size_t n) noexcept nogil:
    cdef size_t i, top = 0, most = 1
    for i in range(items.count):
        if items.counts[i] > most:
            top, most = i, items.counts[i]
    return most * (run_length(layout, items.places[top], n) + n - 1) if most > 1 else 0


cdef size_t in_repeated_grams(const Layout* layout, const Items* items, size_t n) noexcept nogil:
    """Read from the left, and step over each n-gram that was read before."""
    cdef uint8_t* seen = <uint8_t*>items.slots
    cdef size_t i, resume = 0, total = 0
    memset(seen, 0, items.count)
    for i in range(items.count):
        if items.places[i] >= resume:
            if seen[items.firsts[i]]:
                total += run_length(layout, items.places[i], n)
                resume = items.places[i] + n
            seen[items.firsts[i]] = True
    return total


cdef void measure_grams(const Layout* layout, Items* words, double* by_length) noexcept nogil:
    """Nine measures, for 2 to 10 words."""
    cdef size_t n
    for n in range(2, 11):
        lengthen(words, n == 2)
        by_length[n - 2] = share(
            in_top_gram(layout, words, n) if n < 5 else in_repeated_grams(layout, words, n), layout.characters
        )

# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""WordPiece and Unigram on single words, over one trie of characters.

The trie is a hash table. A node's place comes from a hash of its whole string and not from its parent's
place, so the reads along a path do not wait for one another.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport free, malloc

from flakemill._native.characters cimport is_utf8
from flakemill._native.intrinsics cimport claim, items_of, map_table, prefetch, unlikely, unmap_table
from flakemill._native.texts cimport NO_MEMORY
from flakemill.tokenizers._native.merges cimport GROUP, NO_ID, should_stop
from flakemill.tokenizers._native.utf8 cimport point_at, size_at

from array import array

from flakemill.errors import FormatError

cdef enum:
    FILTER_BITS = 16
    POINT_BITS = 21
    MAX_BITS = 26
    # The roots: of tokens that start a word, and of WordPiece's that go on with one.
    START = 1 << MAX_BITS
    INSIDE = START + 1
    SHORT_WORD = 512  # bytes


# A walk down the trie.
cdef struct Path:
    uint64_t hashed
    size_t node


# WordPiece's progress through one word.
cdef struct Walk:
    Path path
    const uint8_t* at
    const uint8_t* end
    const uint8_t* found  # the end of the longest token on the path so far, or NULL
    uint32_t* ids
    size_t count
    uint32_t point  # the character at `at`


# The best way to reach a place in a word.
cdef struct Best:
    double score
    uint32_t start, node


cdef inline uint64_t extended(uint64_t hashed, uint32_t point) noexcept nogil:
    return (hashed + point + 1) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t filter_bit(uint32_t point) noexcept nogil:
    return 1ULL << (point & FILTER_BITS - 1)


cdef inline uint64_t label_of(size_t parent, uint32_t point) noexcept nogil:
    return (parent << POINT_BITS | point) + 1


cdef inline bint step(const PieceTable* table, Path* path, uint32_t point) noexcept nogil:
    """Goes to a child. If there is none, returns False at the free place where it would go."""
    cdef uint64_t label = label_of(path.node, point)
    path.hashed = extended(path.hashed, point)
    path.node = path.hashed >> (64 - table.bits)
    while table.nodes[path.node].key >> FILTER_BITS != label:
        if not table.nodes[path.node].key:
            return False
        path.node = (path.node + 1) & (1ULL << table.bits) - 1
    return True


cdef inline Path from_root(size_t root) noexcept nogil:
    return Path(root, root)


cdef inline const Node* home_of(const PieceTable* table, uint64_t hashed) noexcept nogil:
    return table.nodes + (hashed >> (64 - table.bits))


cdef const uint8_t* longest_token(
    const PieceTable* table, const uint8_t* at, const uint8_t* end, uint32_t* id
) noexcept nogil:
    cdef Path path = from_root(START)
    cdef const uint8_t* found = NULL
    while at < end and step(table, &path, point_at(at)):
        at += size_at(at)
        if table.nodes[path.node].score > -INFINITY:
            found, id[0] = at, table.ids[path.node]
    return found


cdef inline bint begin_walk(
    const PieceTable* table, Walk* walk, const uint8_t* at, size_t size, uint32_t* ids
) noexcept nogil:
    """False if the word has its ids already, as it is empty or too long."""
    cdef const uint8_t* end = at + size
    cdef size_t characters = 0, i
    while at < end and at[0] == c' ':  # the splitter leaves these before a word
        at += 1
    if <size_t>(end - at) > table.longest_word:
        for i in range(<size_t>(end - at)):
            characters += at[i] & 0xC0 != 0x80
    walk[0] = Walk(from_root(START), at, end, NULL, ids, characters > table.longest_word, point_at(at))
    ids[0] = table.unknown
    prefetch(home_of(table, extended(START, walk.point)))
    return at < end and not walk.count


cdef inline bint advance(const PieceTable* table, Walk* walk) noexcept nogil:
    """One character of WordPiece, which takes the longest token again and again. False at the word's end."""
    cdef bint goes_on = step(table, &walk.path, walk.point)
    cdef const Node* node = table.nodes + walk.path.node
    if goes_on:
        walk.at += size_at(walk.at)
        walk.point = point_at(walk.at)
        if node.score > -INFINITY:
            walk.found, walk.ids[walk.count] = walk.at, <uint32_t>node.score
        goes_on = walk.at < walk.end and node.key & filter_bit(walk.point)
    if not goes_on:
        if walk.found == NULL:  # then the whole word is unknown
            walk.ids[0], walk.count = table.unknown, 1
            return False
        walk.count += 1
        if walk.found == walk.end:
            return False
        walk.path, walk.at, walk.point, walk.found = from_root(INSIDE), walk.found, point_at(walk.found), NULL
    prefetch(home_of(table, extended(walk.path.hashed, walk.point)))
    return True


cdef void word_pieces_of_group(const PieceTable* table, ShortWord* words, size_t count) noexcept nogil:
    """The words advance in turn, so that one's wait for a node overlaps with the work on the others."""
    cdef Walk[GROUP] walks
    cdef Walk* active[GROUP]
    cdef size_t left = 0, kept, i
    for i in range(count):
        active[left] = &walks[i]
        left += begin_walk(table, &walks[i], words[i].data, words[i].size, &words[i].ids[0])
    while left:
        kept = 0
        for i in range(left):
            active[kept] = active[i]
            kept += advance(table, active[i])
        left = kept
    for i in range(count):
        words[i].count = walks[i].count


cdef inline bint may_occur(const PieceTable* table, uint32_t point) noexcept nogil:
    return table.occurring[<uint16_t>point >> 3] >> (point & 7) & 1


cdef inline void offer(Best* best, double score, size_t start, size_t node) noexcept nogil:
    """Of equal scores the first stays. Without a branch, which would be mispredicted."""
    cdef uint32_t better = -<uint32_t>(score > best.score)
    best.score = score if score > best.score else best.score
    best.start ^= (best.start ^ start) & better
    best.node ^= (best.node ^ node) & better


cdef bint find_best(
    const PieceTable* table, const uint32_t* points, size_t count, Best* best, Alarm* alarm
) noexcept nogil:
    """The Viterbi search. Sums are made in the library's order, since their rounding settles near ties."""
    cdef size_t start, stop
    cdef double reached
    cdef Path path
    cdef const Node* node
    cdef bint found
    for start in range(count):
        reached, path, stop = best[start].score, from_root(START), start + 1
        prefetch(table.ids + (best[start].node & START - 1))  # for read_back()
        found = may_occur(table, points[start]) and step(table, &path, points[start])
        if not found or unlikely(table.nodes[path.node].score == -INFINITY):
            offer(best + stop, reached + table.unknown_score, start, START)
        while found:
            node = table.nodes + path.node
            offer(best + stop, reached + node.score, start, path.node)
            if stop == count or not node.key & filter_bit(points[stop]):
                break
            found = step(table, &path, points[stop])
            stop += 1
        if unlikely(start & 0xFFFF == 0xFFFF) and should_stop(alarm):
            return False
    return True


cdef inline uint32_t id_of(const PieceTable* table, size_t node) noexcept nogil:
    return table.unknown if node == START else table.ids[node]


cdef size_t read_back(
    const PieceTable* table, const uint8_t* word, const uint32_t* places, size_t stop, const Best* best,
    uint32_t* ids
) noexcept nogil:
    """Writes the best path's ids, last first. Unknown neighbours count as one stretch."""
    cdef size_t count = 0, start, i
    cdef const uint8_t* end
    while stop:
        start = best[stop].start
        ids[count] = id_of(table, best[stop].node)
        if unlikely(ids[count] == table.unknown):
            while start and id_of(table, best[start].node) == table.unknown:
                start = best[start].start
            end = word + places[stop]
            if longest_token(table, word + places[start], end, ids + count) != end:
                ids[count] = table.unknown
                if table.has_bytes:
                    for i in range(places[stop] - places[start]):
                        ids[count + i] = table.byte_ids[(end - 1 - i)[0]]
                    count += places[stop] - places[start] - 1
        count += 1
        stop = start
    return count


cdef Py_ssize_t best_pieces(
    const PieceTable* table, const uint8_t* word, size_t size, uint32_t* ids, Best* best, Alarm* alarm
) noexcept nogil:
    """`best` has room for `size + 1` of its own kind and as many places."""
    cdef uint32_t* places = <uint32_t*>(best + size + 1)
    cdef uint32_t* points = ids
    cdef size_t count = 0, at = 0, i
    cdef uint64_t[4] ending = [0, 0, 0, 0]  # hashes of the last one to four characters
    while at < size:
        points[count], places[count] = point_at(word + at), at
        if may_occur(table, points[count]):
            for i in range(3, -1, -1):
                ending[i] = extended(ending[i - 1] if i else START, points[count])
                prefetch(home_of(table, ending[i]))
        at += size_at(word + at)
        count += 1
        best[count] = Best(-INFINITY, 0, START)
    best[0].score, places[count] = 0, size
    if not find_best(table, points, count, best, alarm):
        return -1
    count = read_back(table, word, places, count, best, ids)
    for i in range(count // 2):
        ids[i], ids[count - 1 - i] = ids[count - 1 - i], ids[i]
    return count


cdef Py_ssize_t encode_pieces(
    const PieceTable* table, const uint8_t* word, size_t size, uint32_t* ids, Alarm* alarm
) noexcept nogil:
    cdef Best[2 * SHORT_WORD] few
    cdef Walk walk
    cdef bint goes_on
    if not table.scored:
        goes_on = begin_walk(table, &walk, word, size, ids)
        while goes_on:
            goes_on = advance(table, &walk)
        return walk.count
    cdef Best* best = &few[0] if size <= SHORT_WORD else <Best*>malloc((size + 1) * (sizeof(Best) + 4))
    if best == NULL:
        claim(alarm.status, NO_MEMORY)
        return -1
    cdef Py_ssize_t count = best_pieces(table, word, size, ids, best, alarm)
    if best != few:
        free(best)
    return count


cdef size_t add_token(
    PieceTable* table, size_t root, const uint8_t* at, const uint8_t* end, uint32_t id, double score
) noexcept:
    """Returns the number of new nodes."""
    cdef Path path = from_root(root)
    cdef size_t parent, new = 0
    cdef uint32_t point
    while at < end:
        parent, point = path.node, point_at(at)
        table.occurring[<uint16_t>point >> 3] |= 1 << (point & 7)
        if parent < START:
            table.nodes[parent].key |= filter_bit(point)
        if not step(table, &path, point):
            table.nodes[path.node] = Node(label_of(parent, point) << FILTER_BITS, -INFINITY)
            new += 1
        at += size_at(at)
    table.nodes[path.node].score, table.ids[path.node] = score, id
    return new


@cython.final
cdef class Pieces:
    """`tokens` has each id's UTF-8, or b"" where no text may lead to it.

    With `scores` it is Unigram, and `byte_ids` may spell out what is unknown. Without, it is WordPiece, whose
    tokens have `prefix` inside a word.
    """

    def __cinit__(
        self, list tokens not None, uint32_t unknown=0, *, scores=None, byte_ids=None, bytes prefix=None,
        size_t longest_word=0
    ):
        cdef PieceTable* table = &self.table
        cdef const double* numbers = NULL
        if not unknown < len(tokens) < NO_ID:
            raise FormatError(f"a vocabulary needs its unknown token, and can have at most {NO_ID - 1:,}")
        table.unknown, table.longest_word = unknown, longest_word
        table.scored, table.has_bytes = scores is not None, byte_ids is not None
        if table.scored:
            scores = array("d", [score for score, _ in zip(scores, tokens, strict=True)])
            numbers, table.unknown_score = <double*>items_of(scores), min(scores) - 10
        if table.has_bytes:
            table.byte_ids = byte_ids
        bits = (3 * (len(tokens) - tokens.count(b""))).bit_length() + 1
        while not self.fill(tokens, prefix, numbers, bits):
            bits += 1

    def __dealloc__(self):
        unmap_table(self.table.nodes, sizeof(Node) << self.table.bits)
        unmap_table(self.table.ids, sizeof(uint32_t) << self.table.bits)

    cdef bint fill(self, list tokens, bytes prefix, const double* scores, int bits) except -1:
        """False if the table would be over half full."""
        cdef PieceTable* table = &self.table
        cdef size_t used = 0, id, size
        cdef const uint8_t* data
        cdef bytes token
        if bits > MAX_BITS:
            raise FormatError(f"a vocabulary's tokens can start in at most {1 << MAX_BITS - 1:,} ways")
        unmap_table(table.nodes, sizeof(Node) << table.bits)
        unmap_table(table.ids, sizeof(uint32_t) << table.bits)
        table.bits = bits
        table.nodes = <Node*>map_table(sizeof(Node) << bits)
        table.ids = <uint32_t*>map_table(sizeof(uint32_t) << bits)
        if table.nodes == NULL or table.ids == NULL:
            raise MemoryError
        for id in range(<size_t>len(tokens)):
            token = tokens[id]
            data, size = token, len(token)
            if not is_utf8(data, size):
                raise FormatError(f"the token {token!r} is not UTF-8")
            if used + 2 * size > 1ULL << (bits - 1):
                return False
            if size:
                used += add_token(table, START, data, data + size, id, scores[id] if scores != NULL else id)
            if prefix is not None and size > <size_t>len(prefix) and token.startswith(prefix):
                used += add_token(table, INSIDE, data + len(prefix), data + size, id, id)
        return True

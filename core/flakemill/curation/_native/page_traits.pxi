# Part of extractor.pyx: what an element's tag and attributes say of it.

cdef extern from "flakemill/curation/_native/lexbor.h" nogil:
    ctypedef struct Name "fm_name":
        char[24] letters
        size_t size

    ctypedef struct Attribute "fm_attribute":
        const Name* name
        const uint8_t* value
        size_t size
        Attribute* next

# One bit for each of TRAITS, and then those that no tag or word has.
cdef enum:
    UNSEEN = 1 << 0
    BLOCK = 1 << 1
    PROSE = 1 << 2
    HEADING = 1 << 3
    TITLE = 1 << 4
    VERBATIM = 1 << 5
    CODE = 1 << 6
    LINK = 1 << 7
    BREAK = 1 << 8
    ITEM = 1 << 9
    NUMBERED = 1 << 10
    TABLE = 1 << 11
    ROW = 1 << 12
    CELL = 1 << 13
    RAISED = 1 << 14
    DOUBTFUL = 1 << 15
    FURNITURE = 1 << 16
    BANNER = 1 << 17
    CONTENT = 1 << 18
    IGNORED = 1 << 19
    IMAGE = 1 << 20
    SECTION = 1 << 21
    PIECE = 1 << 22
    BODY = 1 << 23
    HIDDEN = 1 << 24
    ANCHOR = 1 << 25  # an <a> that leads to no other page
    TEX = 1 << 26  # the source of a formula
    ANYWHERE = 1 << 27  # of a word that also counts inside another
    SPACED = 1 << 28  # a block in a row of data
    MARKED = 1 << 29  # an item whose bullet or number has been written
    SUSPECT = DOUBTFUL | FURNITURE | BANNER | HIDDEN
    KNOWN_TAGS = 256  # lexbor numbers the standard's tags from 0, and others by their address
    MOST_STATES = 2048

TRAITS = """
    unseen block prose heading title verbatim code link break item numbered table row cell raised doubtful
    furniture banner content ignored image section piece body hidden
""".split()

cdef uint32_t[KNOWN_TAGS] tag_traits


# A trie of the words, by letter. State 0 has no way on, and state 1 is the start.
cdef struct State:
    uint16_t[26] next
    uint32_t traits


cdef State[MOST_STATES] states
cdef bytes hiding_classes = f" {' '.join(page_hints.HIDING_CLASSES.split())} ".encode()
cdef const char* hiding = hiding_classes


cdef int fill_trie() except -1:
    cdef size_t count = 2, state
    for trait, words in page_hints.WORDS.items():
        for word in words.split():
            state = 1
            for letter in word.strip("*").encode():
                if not states[state].next[letter - c'a']:
                    if count == MOST_STATES:
                        raise MemoryError
                    states[state].next[letter - c'a'] = count
                    count += 1
                state = states[state].next[letter - c'a']
            states[state].traits |= 1 << TRAITS.index(trait) | ANYWHERE * word.startswith("*")
    return 0


fill_trie()


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return <uint8_t>((byte | 0x20) - c'a') < 26


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef uint32_t word_traits(const uint8_t* word, size_t size) noexcept nogil:
    cdef uint32_t traits = 0
    cdef size_t start = 0, at, state
    while start == 0 or start + 4 <= size:
        at, state = start, 1
        while state and at < size:
            state = states[state].next[(word[at] | 0x20) - c'a']
            at += 1
            if states[state].traits & ANYWHERE or at - start == size:
                traits |= states[state].traits
        start += 1
    return traits & ~ANYWHERE


cdef uint32_t name_traits(const uint8_t* name, size_t size) noexcept nogil:
    """Of one class, id or role, whose words are divided as in "main-menu" or "mainMenu"."""
    cdef uint32_t traits = 0, found
    cdef size_t at = 0, start
    while at < size:
        start = at
        at += 1
        if is_letter(name[start]):
            while at < size and is_letter(name[at]) and not (name[at] < c'a' <= name[at - 1]):
                at += 1
            found = word_traits(name + start, at - start)
            if found & IGNORED and at < size and (start == 0 or not found & DOUBTFUL):
                break
            traits |= found
    return CONTENT if traits & ~IGNORED == PIECE | BODY else traits & SUSPECT


cdef bint is_hiding(const uint8_t* name, size_t size) noexcept nogil:
    cdef const char* word = hiding + 1
    cdef size_t length
    while word[0]:
        length = 0
        while word[length] != c' ':
            length += 1
        if length == size and memcmp(word, name, size) == 0:
            return True
        word += length + 1
    return False


cdef uint32_t names_traits(const Attribute* attribute) noexcept nogil:
    cdef uint32_t traits = 0
    cdef size_t at = 0, start
    while at < attribute.size:
        start = at
        while at < attribute.size and attribute.value[at] > c' ':
            at += 1
        traits |= name_traits(attribute.value + start, at - start)
        if is_hiding(attribute.value + start, at - start):
            traits |= HIDDEN
        at += 1
    return traits


cdef bint value_has(const Attribute* attribute, const char* wanted) noexcept nogil:
    """In any case, and with any spaces between."""
    cdef size_t start, at, found
    for start in range(attribute.size):
        at, found = start, 0
        while at < attribute.size and attribute.value[at] | 0x20 == wanted[found]:
            at, found = at + 1, found + 1
            if not wanted[found]:
                return True
            while at < attribute.size and attribute.value[at] == c' ':
                at += 1
    return False


cdef inline bint starts_with(const Attribute* attribute, const char* start) noexcept nogil:
    return attribute.size >= strlen(start) and memcmp(attribute.value, start, strlen(start)) == 0


cdef inline bint is_named(const Attribute* attribute, const char* name) noexcept nogil:
    return attribute.name.size == strlen(name) and memcmp(attribute.name.letters, name, strlen(name)) == 0


cdef inline uint32_t traits_of_tag(uintptr_t tag) noexcept nogil:
    return tag_traits[tag] if tag < KNOWN_TAGS else 0


cdef uint64_t read_attributes(uintptr_t tag, const Attribute* attribute) noexcept nogil:
    """The traits in the low half. The high half has a hash of the class, or a list's first number."""
    cdef uint32_t own = traits_of_tag(tag), traits = ANCHOR if own & LINK else 0, extra = 0
    cdef size_t at
    if own & NUMBERED:
        extra = 1
    while attribute:
        if attribute.name == NULL:
            pass
        elif is_named(attribute, b"class"):
            traits |= names_traits(attribute)
            for at in range(0 if own & NUMBERED else attribute.size):
                extra = 31 * extra + attribute.value[at]
        elif is_named(attribute, b"href"):
            if not starts_with(attribute, b"#") and not starts_with(attribute, b"mailto:"):
                traits &= ~ANCHOR
        elif is_named(attribute, b"id"):
            # In a manual, an id repeats a heading or is a dotted name.
            if not own & HEADING and not value_has(attribute, b"."):
                traits |= names_traits(attribute) & ~(DOUBTFUL if own & SECTION else 0)
        elif is_named(attribute, b"encoding"):
            traits |= TEX if value_has(attribute, b"x-tex") else HIDDEN
        elif is_named(attribute, b"role") or is_named(attribute, b"itemprop"):
            traits |= names_traits(attribute)
        elif is_named(attribute, b"style"):
            if value_has(attribute, b"display:none") or value_has(attribute, b"visibility:hidden"):
                traits |= HIDDEN
        elif is_named(attribute, b"hidden"):
            traits |= 0 if value_has(attribute, b"found") else HIDDEN
        elif is_named(attribute, b"aria-hidden"):
            traits |= HIDDEN if value_has(attribute, b"true") else 0
        elif own & NUMBERED and is_named(attribute, b"start"):
            extra = at = 0
            while at < min(attribute.size, <size_t>9) and is_digit(attribute.value[at]):
                extra, at = 10 * extra + attribute.value[at] - c'0', at + 1
        attribute = attribute.next
    return <uint64_t>extra << 32 | traits & ~(DOUBTFUL if traits & CONTENT else 0)

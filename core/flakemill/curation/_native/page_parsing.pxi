# Part of extractor.pyx: has lexbor parse a page, and stops it at our limits.
#
# Each token passes through here on its way to lexbor's tree. The tree gets no attributes, comments or
# scripts, which saves much of the work, and all of that which grows with the square of the attributes.

cdef extern from "flakemill/curation/_native/lexbor.h" nogil:
    ctypedef struct DomNode "fm_dom_node":
        uintptr_t tag, user
        DomNode* next
        DomNode* parent
        DomNode* first_child
        int type
        const uint8_t* text
        size_t size

    ctypedef struct Arena "fm_arena":
        size_t chunk_size, chunk_count

    ctypedef struct Pool "fm_pool":
        Arena* arena
        size_t count

    ctypedef struct Names "fm_names":
        Pool* entries

    ctypedef struct Document "fm_document":
        Pool* nodes
        Names* tags
        Names* attributes

    ctypedef struct Stack "fm_stack":
        DomNode** nodes
        size_t count

    ctypedef struct Tree "fm_tree":
        void* tokenizer
        Stack* open
        unsigned status

    ctypedef struct Token "fm_token":
        Attribute* first_attribute
        uintptr_t tag
        int type

    ctypedef Token* (*OnToken "fm_on_token")(void*, Token*, void*) noexcept nogil

    ctypedef struct Lexbor "fm_lexbor":
        void* create_parser() noexcept nogil
        unsigned init_parser(void*) noexcept nogil
        void* destroy_parser(void*) noexcept nogil
        void set_scripting(void*, bint) noexcept nogil
        void set_options(void*, uint32_t) noexcept nogil
        Tree* tree_of(void*) noexcept nogil
        void set_callback(void*, OnToken, void*) noexcept nogil
        Document* begin(void*) noexcept nogil
        unsigned feed(void*, const uint8_t*, size_t) noexcept nogil
        unsigned end(void*) noexcept nogil
        bint build(Tree*, Token*) noexcept nogil
        void* destroy_document(Document*) noexcept nogil
        uintptr_t tag_named(void*, const char*, size_t) noexcept nogil

LEXBOR_FUNCTIONS = """
    lxb_html_parser_create lxb_html_parser_init lxb_html_parser_destroy lxb_html_parser_scripting_set_noi
    lxb_html_parser_dom_opt_set_noi lxb_html_parser_tree_noi lxb_html_tokenizer_callback_token_done_set_noi
    lxb_html_parse_chunk_begin lxb_html_parse_chunk_process lxb_html_parse_chunk_end
    lxb_html_tree_construction_dispatcher lxb_html_document_destroy lxb_tag_id_by_name_noi
""".split()

# lexbor's own numbers.
cdef enum:
    ELEMENT_NODE = 1
    TEXT_NODE = 3
    TEXT_TAG = 2
    COMMENT_TAG = 4
    CLOSING = 1
    WITHOUT_EVENTS = 1

# docs/reference/extraction.md states these.
cdef enum:
    MOST_BYTES = 1 << 25
    MOST_DEPTH = 512
    MOST_PIECES = 2000000  # tags, attributes and texts
    MOST_ATTRIBUTES = 4096  # of one tag
    MOST_NAMES = 10000  # of tags and attributes that the standard does not have
    MOST_TREE_BYTES = 1 << 28
    FEED_BYTES = 1 << 14

cdef enum Verdict:
    KEPT, NO_TEXT, TOO_LARGE, TOO_DEEP, TOO_COMPLEX

REASONS = [None, "no text", "too large", "too deep", "too complex"]

cdef Lexbor lexbor


cdef int load_lexbor(list addresses) except -1:
    if len(addresses) * sizeof(uintptr_t) != sizeof(Lexbor):
        raise ValueError("there must be an address for each function")
    for place, address in enumerate(addresses):
        (<uintptr_t*>&lexbor)[<size_t>place] = address
    for trait, names in page_hints.TAGS.items():
        for name in names.encode().split():
            tag_traits[lexbor.tag_named(NULL, name, len(name))] |= 1 << TRAITS.index(trait)
    return 0


cdef struct Parse:
    void* parser
    Tree* tree
    Document* document
    Token* token  # lexbor fills the same one again and again
    size_t pieces
    Verdict verdict


cdef inline DomNode* open_element(const Tree* tree) noexcept nogil:
    return tree.open.nodes[tree.open.count - 1] if tree.open.count else NULL


cdef size_t count_attributes(const Token* token) noexcept nogil:
    cdef const Attribute* attribute = token.first_attribute
    cdef size_t count = 0
    while attribute:
        attribute, count = attribute.next, count + 1
    return count


cdef Token* on_token(void* tokenizer, Token* token, void* context) noexcept nogil:
    """Returns NULL to stop the parse."""
    cdef Parse* parse = <Parse*>context
    cdef DomNode* before = open_element(parse.tree)
    cdef Attribute* attributes = token.first_attribute
    cdef size_t count = count_attributes(token)
    parse.token, parse.pieces = token, parse.pieces + 1 + count
    if parse.pieces > MOST_PIECES or count > MOST_ATTRIBUTES:
        parse.verdict = TOO_COMPLEX
        return NULL
    if token.tag == COMMENT_TAG or token.tag == TEXT_TAG and before and traits_of_tag(before.tag) & UNSEEN:
        return token
    token.first_attribute = NULL
    while not lexbor.build(parse.tree, token):
        pass
    if parse.tree.status:
        return NULL
    token.first_attribute = attributes
    if parse.tree.open.count > MOST_DEPTH:
        parse.verdict = TOO_DEEP
        return NULL
    cdef DomNode* element = open_element(parse.tree)
    if element and element != before and element.tag == token.tag and not token.type & CLOSING:
        element.user = read_attributes(token.tag, attributes)
    return token


cdef bint is_too_complex(const Parse* parse) noexcept nogil:
    """What grows inside one token, or with no token to show for it."""
    cdef const Document* document = parse.document
    return (
        count_attributes(parse.token) > MOST_ATTRIBUTES
        or document.tags.entries.count + document.attributes.entries.count > MOST_NAMES
        or document.nodes.arena.chunk_count * document.nodes.arena.chunk_size > MOST_TREE_BYTES
    )


cdef int parse_page(Text html, Parse* parse) noexcept nogil:
    parse[0] = Parse(NULL, NULL, NULL, NULL, 0, TOO_LARGE if html.size > MOST_BYTES else KEPT)
    if parse.verdict != KEPT:
        return OK
    parse.parser = lexbor.create_parser()
    if lexbor.init_parser(parse.parser):
        return NO_MEMORY
    lexbor.set_scripting(parse.parser, True)
    lexbor.set_options(parse.parser, WITHOUT_EVENTS)
    parse.document, parse.tree = lexbor.begin(parse.parser), lexbor.tree_of(parse.parser)
    if parse.document == NULL:
        return NO_MEMORY
    lexbor.set_callback(parse.tree.tokenizer, on_token, parse)
    cdef size_t at = 3 if memcmp(html.data, b"\xef\xbb\xbf", 3) == 0 else 0
    cdef unsigned failed = lexbor.feed(parse.parser, b"<!---->", 7)  # which shows us the token
    while at < html.size and not failed:
        failed = lexbor.feed(parse.parser, html.data + at, min(html.size - at, <size_t>FEED_BYTES))
        at += FEED_BYTES
        if not failed and is_too_complex(parse):
            parse.verdict, failed = TOO_COMPLEX, True
    failed = failed or lexbor.end(parse.parser)
    return NO_MEMORY if failed and parse.verdict == KEPT else OK


cdef void free_parse(Parse* parse) noexcept nogil:
    lexbor.destroy_parser(parse.parser)
    lexbor.destroy_document(parse.document)

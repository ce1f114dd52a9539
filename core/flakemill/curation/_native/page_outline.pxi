# Part of extractor.pyx: a page as a list of nodes in the order of the document, and a list of paragraphs.

# An element, or a text. Its descendants are the nodes that follow it, up to `end`.
cdef struct Node:
    const DomNode* dom
    uint32_t traits
    uint32_t extra  # see read_attributes
    uint32_t parent, end
    uint32_t inside, holds  # the traits of its ancestors, and of its descendants that have text
    uint32_t letters, linked  # bytes of text that are not white space, and those of them in links
    uint32_t zone  # the nearest suspect box, from itself upwards, or else the root
    uint32_t prose  # see page_choice.pxi
    uint32_t zone_prose
    bint is_out


# The texts between two edges of blocks. A row of a table of data is one paragraph.
cdef struct Paragraph:
    uint32_t box, first  # the block that it lies in, and its first text
    uint32_t letters, linked, suspect
    uint8_t last_byte
    bint is_kept


cdef struct Outline:
    Node* nodes
    Paragraph* paragraphs
    size_t node_count, paragraph_count
    size_t text_bytes


cdef inline bint is_text(const Node* node) noexcept nogil:
    return node.dom.type == TEXT_NODE


cdef inline size_t blank_size(const uint8_t* at) noexcept nogil:
    """Of white space or a control character. lexbor ends every text with a zero."""
    return 1 if at[0] <= c' ' else 2 if at[0] == 0xC2 and at[1] == 0xA0 else 0


cdef uint32_t count_letters(const DomNode* text) noexcept nogil:
    cdef uint32_t count = 0, unbroken = 0
    cdef size_t at
    for at in range(text.size):
        count += text.text[at] > c' '
        unbroken += (text.text[at] == 0xC2) & (text.text[at + 1] == 0xA0)
    return count - 2 * unbroken


cdef uint32_t traits_in(const DomNode* dom, uint32_t inside) noexcept nogil:
    cdef uint32_t traits = traits_of_tag(dom.tag) | <uint32_t>dom.user
    if inside & CODE:  # where "comment" is a colour
        traits &= ~(DOUBTFUL | FURNITURE | BANNER | LINK)
    if traits & ANCHOR:
        traits &= ~LINK
    return traits


cdef inline const DomNode* first_shown(const DomNode* dom) noexcept nogil:
    """Of a formula that comes with its TeX, only that."""
    cdef const DomNode* child = dom.first_child if dom.tag >= KNOWN_TAGS else NULL
    while child and not child.user & TEX:
        child = child.next
    return child if child else dom.first_child


cdef void list_nodes(const DomNode* root, Outline* outline) noexcept nogil:
    cdef Node* nodes = outline.nodes
    cdef const DomNode* dom = root.first_child
    cdef uint32_t parent = 0, count = 1, inside, traits
    memset(nodes, 0, sizeof(Node))
    nodes[0].dom, nodes[0].traits = root, BLOCK
    while True:
        if dom == NULL:
            nodes[parent].end = count
            if parent == 0:
                break
            dom, parent = nodes[parent].dom.next, nodes[parent].parent
            continue
        inside = nodes[parent].inside | nodes[parent].traits
        traits = traits_in(dom, inside) if dom.type == ELEMENT_NODE else 0
        if traits & UNSEEN or dom.type not in (ELEMENT_NODE, TEXT_NODE):
            dom = dom.next
            continue
        memset(nodes + count, 0, sizeof(Node))
        nodes[count].dom, nodes[count].traits, nodes[count].extra = dom, traits, dom.user >> 32
        nodes[count].parent, nodes[count].inside = parent, inside
        if dom.type == TEXT_NODE:
            nodes[count].letters = count_letters(dom)
            nodes[count].linked = nodes[count].letters if inside & LINK else 0
            outline.text_bytes += dom.size
        dom, parent, count = first_shown(dom), count, count + 1
    outline.node_count = count


cdef void sum_upwards(Outline* outline) noexcept nogil:
    """Also settles what is a block: an inline element around blocks is one, and a cell of data is none."""
    cdef Node* node
    cdef Node* parent
    cdef size_t index
    for index in range(outline.node_count - 1, 0, -1):
        node = outline.nodes + index
        parent = outline.nodes + node.parent
        if node.holds & BLOCK:
            node.traits |= BLOCK
        if not node.traits & BLOCK and is_aside(node):
            node.is_out, node.letters = True, 0
        if node.traits & ROW and not is_data_row(outline.nodes, index):
            node.traits &= ~ROW
        parent.holds |= (node.holds | node.traits) & IMAGE
        if node.letters:
            parent.holds |= node.holds | node.traits
            parent.letters += node.letters
            parent.linked += node.linked


cdef inline bint is_aside(const Node* inline_node) noexcept nogil:
    """Hidden, or a sign such as "¶" that links to its own heading."""
    if inline_node.traits & ANCHOR and inline_node.inside & HEADING and inline_node.letters <= 2:
        return True
    return inline_node.traits & HIDDEN and not inline_node.holds & TEX


cdef bint is_data_row(const Node* nodes, size_t row) noexcept nogil:
    """As against a row that lays out the page."""
    cdef size_t cell = row + 1, cells = 0
    if nodes[row].holds & (TABLE | VERBATIM | TITLE):
        return False
    while cell < nodes[row].end:
        if nodes[cell].letters > 400:
            return False
        cells += nodes[cell].traits & CELL != 0
        cell = nodes[cell].end
    return cells > 1


cdef void list_paragraphs(Outline* outline) noexcept nogil:
    cdef Node* nodes = outline.nodes
    cdef Node* node
    cdef Paragraph* paragraph = NULL
    cdef uint32_t index = 1, box = 0, suspect_end = 0, row_end = 0
    while index < outline.node_count:
        node = nodes + index
        while nodes[box].end <= index:
            box, paragraph = nodes[box].parent, NULL
        if node.is_out:
            index = node.end
            continue
        if index < row_end:
            node.traits = node.traits & ~BLOCK | (SPACED if node.traits & BLOCK else 0)
        if node.traits & BLOCK:
            box, paragraph = index, NULL
            row_end = node.end if node.traits & ROW else 0
        elif node.traits & (DOUBTFUL | FURNITURE):
            suspect_end = max(suspect_end, node.end)
        elif is_text(node) and node.letters:
            if paragraph == NULL:
                paragraph = outline.paragraphs + outline.paragraph_count
                paragraph[0] = Paragraph(box, index, 0, 0, 0, 0, False)
                outline.paragraph_count += 1
            paragraph.letters += node.letters
            paragraph.linked += node.linked
            paragraph.suspect += node.letters if index < suspect_end else 0
            paragraph.last_byte = last_byte_of(node.dom)
        index += 1


cdef inline uint8_t last_byte_of(const DomNode* text) noexcept nogil:
    cdef size_t at = text.size - 1
    while text.text[at] <= c' ':
        at -= 1
    return text.text[at]


cdef size_t count_nodes(const Document* document) noexcept nogil:
    """No fewer than the tree has, as each takes at least this much of its memory."""
    return document.nodes.arena.chunk_count * document.nodes.arena.chunk_size // sizeof(DomNode) + 1


cdef int outline_page(Scratch* scratch, const Parse* parse, Outline* outline) noexcept nogil:
    cdef size_t most = count_nodes(parse.document)
    outline[0] = Outline(
        <Node*>room(scratch, KEYS, most * sizeof(Node)),
        <Paragraph*>room(scratch, LINES, most * sizeof(Paragraph)),
        0, 0, 0,
    )
    if outline.nodes == NULL or outline.paragraphs == NULL:
        return NO_MEMORY
    list_nodes(<const DomNode*>parse.document, outline)
    sum_upwards(outline)
    list_paragraphs(outline)
    return OK

# Part of extractor.pyx: writes the chosen paragraphs as plain text.

cdef enum:
    MARKUP_BYTES = 32  # the most that is written for one node, beside its text
    MOST_INDENT = 8


cdef struct Writer:
    uint8_t* start
    uint8_t* at
    size_t breaks  # these two are owed to the next text
    bint space


cdef inline void put(Writer* out, const char* text) noexcept nogil:
    memcpy(out.at, text, strlen(text))
    out.at += strlen(text)


cdef void settle(Writer* out) noexcept nogil:
    if out.at > out.start and out.breaks:
        put(out, b"\n\n" if out.breaks > 1 else b"\n")
    elif out.at > out.start and out.space and out.at[-1] != c' ':
        put(out, b" ")
    out.breaks, out.space = 0, False


cdef void write_words(Writer* out, const DomNode* text) noexcept nogil:
    cdef const uint8_t* at = text.text
    cdef const uint8_t* end = at + text.size
    cdef uint8_t* to
    while at < end:
        if blank_size(at):
            at, out.space = at + blank_size(at), True
        elif at[0] == 0xC2 and at[1] == 0xAD:  # a soft hyphen
            at += 2
        else:
            settle(out)
            to = out.at
            while True:
                to[0] = at[0]
                to, at = to + 1, at + 1
                if at[0] == 0xC2 or at[0] <= c' ' and (at[0] != c' ' or at[1] <= c' ' or at[1] == 0xC2):
                    break
            out.at = to


cdef void write_marker(Writer* out, Node* nodes, size_t box) noexcept nogil:
    """For a list's item that has none yet. Its `extra` becomes a note of that."""
    cdef size_t item = 0, depth = 0
    while box:
        if nodes[box].traits & ITEM:
            item, depth = item or box, depth + 1
        box = nodes[box].parent
    if item == 0 or nodes[item].traits & MARKED:
        return
    nodes[item].traits |= MARKED
    settle(out)
    depth = 2 * min(depth - 1, <size_t>MOST_INDENT)
    memset(out.at, c' ', depth)
    out.at += depth
    if nodes[nodes[item].parent].traits & NUMBERED:
        out.at += snprintf(<char*>out.at, 16, b"%u. ", nodes[item].extra)
    else:
        put(out, b"- ")


cdef void number_items(Outline* outline) noexcept nogil:
    cdef Node* node
    cdef size_t index
    for index in range(1, outline.node_count):
        node = outline.nodes + index
        if node.traits & ITEM:
            node.extra = outline.nodes[node.parent].extra
            outline.nodes[node.parent].extra += 1


cdef void write_paragraph(Writer* out, const Node* nodes, const Paragraph* paragraph) noexcept nogil:
    cdef size_t index = first_of(nodes, paragraph), cells = 0
    cdef const Node* node
    cdef bint is_row = nodes[paragraph.box].traits & ROW
    while index < nodes[paragraph.box].end and not nodes[index].traits & BLOCK:
        node = nodes + index
        index = node.end if node.is_out else index + 1
        if node.is_out:
            continue
        if is_text(node) and node.inside & VERBATIM:
            settle(out)
            memcpy(out.at, node.dom.text, node.dom.size)
            out.at += node.dom.size
        elif is_text(node):
            write_words(out, node.dom)
        elif is_row and node.traits & CELL:
            if cells:
                out.space = True
                settle(out)
                put(out, b"| ")
            cells += 1
        elif node.traits & SPACED or is_row and node.traits & BREAK:
            out.space = True
        elif node.traits & BREAK:
            out.breaks += 1
        elif node.traits & RAISED and node.letters and not node.linked and not (out.space or out.breaks):
            if out.at > out.start and is_digit(out.at[-1]) and not starts_with_letter(node + 1):
                put(out, b"^")  # or a million would become 106
    while out.at > out.start and out.at[-1] <= c' ':
        out.at -= 1


cdef inline bint starts_with_letter(const Node* node) noexcept nogil:
    return is_text(node) and is_letter(node.dom.text[0])


cdef size_t first_of(const Node* nodes, const Paragraph* paragraph) noexcept nogil:
    """The indent of code, and a row's empty cells, come before the first text."""
    cdef size_t index = paragraph.first
    if nodes[paragraph.box].traits & ROW:
        return paragraph.box + 1
    if nodes[index].inside & VERBATIM:
        while index > paragraph.box + 1 and is_indent(nodes, index - 1, paragraph.box):
            index -= 1
    return index


cdef inline bint is_indent(const Node* nodes, size_t index, size_t box) noexcept nogil:
    if is_text(nodes + index) and nodes[index].letters:
        return False
    while not nodes[index].traits & BLOCK and not nodes[index].is_out:
        index = nodes[index].parent
    return index == box


cdef size_t outer_group(const Node* nodes, size_t box) noexcept nogil:
    """The list, table or code of which a box is one line, or 0."""
    cdef size_t group = 0
    while box:
        if nodes[box].traits & VERBATIM:
            group = box
        elif nodes[box].traits & ITEM:
            group = nodes[box].parent
        elif nodes[box].traits & ROW:
            group = nodes[nodes[box].parent].parent
        box = nodes[box].parent
    return group


cdef int write_page(Scratch* scratch, Outline* outline, Text* text) noexcept nogil:
    cdef size_t most = outline.text_bytes + MARKUP_BYTES * outline.node_count
    cdef uint8_t* start = <uint8_t*>room(scratch, REWRITTEN, most)
    if start == NULL:
        return NO_MEMORY
    cdef Writer out = Writer(start, start, 0, False)
    cdef const Paragraph* paragraph
    cdef size_t number, group = 0, before
    number_items(outline)
    for number in range(outline.paragraph_count):
        paragraph = outline.paragraphs + number
        if paragraph.is_kept:
            before, group = group, outer_group(outline.nodes, paragraph.box)
            out.breaks = 1 if group and group == before else 2
            write_marker(&out, outline.nodes, paragraph.box)
            write_paragraph(&out, outline.nodes, paragraph)
    return keep_copy(Text(start, out.at - start), text) if out.at > start else OK

# Part of extractor.pyx: which paragraphs are the page's main text.
#
# A paragraph's prose is the text that it has outside links, less a little, so that labels count for nothing.
# 1. Boxes that look like menus, notices or comments go, unless the page's text lies in them.
# 2. From the root we go down into any child that has most of the prose that is left.
# 3. That box's paragraphs stay, but for lists of links. So do the title and the lead before it.

# Amounts of text, in bytes.
cdef enum:
    LABEL = 20
    SENTENCE = 80
    CAPTION = 160
    PASSAGE = 500


cdef inline uint32_t prose_of(const Outline* outline, const Paragraph* paragraph) noexcept nogil:
    cdef uint32_t plain = paragraph.letters - max(paragraph.linked, paragraph.suspect)
    if 2 * plain < paragraph.letters:
        return 0
    cdef uint32_t least = plain // 3 if outline.nodes[paragraph.box].traits & (PROSE | ROW) else 0
    return max(plain - min(plain, <uint32_t>LABEL), least)


cdef inline bint holds(const Node* nodes, size_t box, size_t index) noexcept nogil:
    return box <= index < nodes[box].end


cdef inline bint look_alike(const Node* one, const Node* other) noexcept nogil:
    return one.dom.tag == other.dom.tag and one.extra == other.extra


cdef void mark_teasers(Outline* outline) noexcept nogil:
    """A small box that opens with a linked heading stands for another page."""
    cdef Node* nodes = outline.nodes
    cdef Paragraph* paragraph
    cdef size_t number, box, teaser
    for number in range(outline.paragraph_count):
        paragraph = outline.paragraphs + number
        box, teaser = paragraph.box, 0
        if (nodes[box].traits | nodes[box].inside) & (HEADING | TITLE) == HEADING:
            while paragraph.linked == paragraph.letters and box and nodes[box].letters < PASSAGE:
                box, teaser = nodes[box].parent, box
                if nodes[teaser].letters > paragraph.letters + SENTENCE:
                    nodes[teaser].traits |= DOUBTFUL
                    break


cdef void find_zones(Outline* outline) noexcept nogil:
    cdef Node* nodes = outline.nodes
    cdef Node* node
    cdef const Node* around
    cdef size_t index
    for index in range(1, outline.node_count):
        node = nodes + index
        # A header may be the text's, and not the site's.
        if node.holds & TITLE or node.inside & CONTENT or node.holds & HEADING and not node.linked:
            node.traits &= ~BANNER
        node.zone = index if node.traits & SUSPECT and node.traits & BLOCK else nodes[node.parent].zone
        around = nodes + nodes[node.parent].zone
        if node.zone == index and not around.holds & TITLE:
            node.traits |= around.traits & (FURNITURE | HIDDEN)
    for index in range(outline.paragraph_count):
        node = nodes + outline.paragraphs[index].box
        if not node.traits & HEADING:
            nodes[node.zone].zone_prose += prose_of(outline, outline.paragraphs + index)


cdef uint64_t zone_score(const Node* zone) noexcept nogil:
    """The more a zone looks like furniture, the more prose it needs."""
    cdef uint64_t prose = zone.zone_prose
    cdef bint is_furniture = zone.traits & (FURNITURE | HIDDEN)
    if zone.holds & TITLE:
        return prose * (PASSAGE // 2 if is_furniture else 2 * PASSAGE)
    if not is_furniture and (zone.traits | zone.holds) & CONTENT:
        return prose * 2 * PASSAGE
    if not is_furniture:
        return prose * PASSAGE if prose > CAPTION else 0
    # However long, it stays below one sentence in the open.
    return min(prose, <uint64_t>2 * PASSAGE * SENTENCE) if prose > PASSAGE else 0


cdef void leave_out_suspects(Outline* outline) noexcept nogil:
    cdef Node* nodes = outline.nodes
    cdef size_t index, main = 0
    cdef uint64_t best = 2 * PASSAGE * <uint64_t>nodes[0].zone_prose
    for index in range(1, outline.node_count):
        if zone_score(nodes + index) > best:
            main, best = index, zone_score(nodes + index)
    for index in range(1, outline.node_count):
        if nodes[nodes[index].parent].is_out:
            nodes[index].is_out = True
        elif nodes[index].zone == index and not holds(nodes, index, main):
            nodes[index].is_out = not (nodes[main].extra and look_alike(nodes + index, nodes + main))


cdef void sum_prose(Outline* outline) noexcept nogil:
    cdef Node* nodes = outline.nodes
    cdef size_t index
    for index in range(outline.paragraph_count):
        if not nodes[outline.paragraphs[index].box].is_out:
            nodes[outline.paragraphs[index].box].prose += prose_of(outline, outline.paragraphs + index)
    for index in range(outline.node_count - 1, 0, -1):
        nodes[nodes[index].parent].prose += nodes[index].prose


cdef size_t richer_child(const Node* nodes, size_t box) noexcept nogil:
    """The child that has most of the prose, unless its siblings go on with the same text. Otherwise 0."""
    cdef size_t child = box + 1, best = 0
    cdef uint64_t total = nodes[box].prose, beside = total, alike = 0
    cdef uint64_t tenths = 8 if (nodes[box].traits | nodes[box].inside) & CONTENT else 6
    while child < nodes[box].end:
        if 10 * <uint64_t>nodes[child].prose > tenths * total:
            best = child
        if not nodes[child].traits & (PROSE | TABLE):
            beside -= nodes[child].prose
        child = nodes[child].end
    if best == 0 or nodes[best].traits & (PROSE | ROW):
        return 0
    child = box + 1
    while child < nodes[box].end:
        if child != best and look_alike(nodes + child, nodes + best):
            alike += nodes[child].prose
        child = nodes[child].end
    if nodes[best].traits & TABLE:
        beside -= nodes[best].prose
    return 0 if 10 * (alike + beside) > total else best


cdef size_t titled_article(const Outline* outline) noexcept nogil:
    """The innermost box that calls itself content and has a title and a long text, if there is just one."""
    cdef const Node* node
    cdef size_t index, found = 0
    for index in range(1, outline.node_count):
        node = outline.nodes + index
        if node.traits & CONTENT and node.holds & TITLE and node.prose > 2 * PASSAGE:
            if not holds(outline.nodes, found, index):
                return 0
            found = index
    return found


cdef size_t main_box(const Node* nodes, size_t box) noexcept nogil:
    cdef size_t child = richer_child(nodes, box)
    while child:
        box, child = child, richer_child(nodes, child)
    return box


cdef bint is_label(const Node* text, const Paragraph* paragraph) noexcept nogil:
    """One word, such as "Advertisement"."""
    cdef const uint8_t* word = text.dom.text
    cdef size_t at
    if text.inside & (HEADING | ITEM | CODE) or not text.letters == paragraph.letters <= LABEL:
        return False
    while word[0] <= c' ':
        word += 1
    for at in range(text.letters):
        if not is_letter(word[at]):
            return False
    return word_traits(word, text.letters) & (DOUBTFUL | FURNITURE)


cdef bint is_text_paragraph(const Outline* outline, const Paragraph* paragraph) noexcept nogil:
    """Not a line of links, nor a label in a box of links."""
    cdef const Node* box = outline.nodes + paragraph.box
    if box.is_out or 10 * paragraph.suspect > 7 * paragraph.letters:
        return False
    if (box.traits | box.inside) & (TITLE | VERBATIM):
        return True
    if box.traits & (ROW | ITEM) and 2 * outline.nodes[box.parent].linked < outline.nodes[box.parent].letters:
        return True
    if box.traits & ROW:
        return paragraph.linked < paragraph.letters
    if is_label(outline.nodes + paragraph.first, paragraph):
        return False
    if paragraph.last_byte == c'.' and paragraph.linked < paragraph.letters:
        return True
    return 10 * paragraph.linked < 7 * paragraph.letters


cdef void leave_out_links_and_captions(Outline* outline, size_t main) noexcept nogil:
    cdef Node* node
    cdef size_t index
    for index in range(main + 1, outline.nodes[main].end):
        node = outline.nodes + index
        if outline.nodes[node.parent].is_out:
            node.is_out = True
        if not node.traits & BLOCK or (node.holds | node.traits) & (ROW | TITLE | VERBATIM):
            continue
        if node.holds & BLOCK and 2 * node.linked > node.letters and 4 * node.prose < node.letters:
            node.is_out = True
        if node.holds & IMAGE and not (node.holds | node.traits | node.inside) & PROSE:
            node.is_out |= node.letters < CAPTION and 10 * node.letters < outline.nodes[main].prose


cdef bint can_end_text(const Outline* outline, const Paragraph* paragraph, size_t main) noexcept nogil:
    """A heading or a label at the end belongs to something that was left out."""
    cdef const Node* box = outline.nodes + paragraph.box
    cdef uint32_t traits = box.traits | box.inside
    if traits & HEADING:
        return traits & TITLE
    if traits & (ITEM | ROW | VERBATIM) or outline.nodes[main].prose < PASSAGE or paragraph.letters > LABEL:
        return True
    return paragraph.last_byte >= 0x80 or paragraph.last_byte in (c'.', c'!', c'?', c'"')


cdef bint is_lead(const Outline* outline, const Paragraph* paragraph) noexcept nogil:
    cdef bint is_plain = not outline.nodes[paragraph.box].traits & (HEADING | VERBATIM | ROW)
    if is_plain and prose_of(outline, paragraph) < SENTENCE:
        return False
    return is_text_paragraph(outline, paragraph)


cdef void keep_title_and_lead(Outline* outline, size_t first) noexcept nogil:
    """Of the paragraphs before the number `first`."""
    cdef const Node* box
    cdef size_t number = first, lead, prose = 0
    while number and prose < 2 * PASSAGE:
        number -= 1
        box = outline.nodes + outline.paragraphs[number].box
        if box.is_out:
            continue
        if (box.traits | box.inside) & TITLE:
            outline.paragraphs[number].is_kept = outline.paragraphs[number].linked == 0
            for lead in range(number + 1, first):
                outline.paragraphs[lead].is_kept = is_lead(outline, outline.paragraphs + lead)
            return
        prose += prose_of(outline, outline.paragraphs + number)


cdef void start_at_title(Outline* outline, uint64_t prose) noexcept nogil:
    """What little comes before the only title is no part of the text."""
    cdef const Node* box
    cdef size_t number, title = 0, titles = 0, before = 0
    for number in range(outline.paragraph_count):
        box = outline.nodes + outline.paragraphs[number].box
        if outline.paragraphs[number].is_kept and (box.traits | box.inside) & TITLE:
            title, titles = number, titles + 1
        elif outline.paragraphs[number].is_kept and titles == 0:
            before += prose_of(outline, outline.paragraphs + number)
    for number in range(title if titles == 1 and 4 * before < prose else 0):
        outline.paragraphs[number].is_kept = False


cdef void choose_paragraphs(Outline* outline) noexcept nogil:
    cdef Node* nodes = outline.nodes
    cdef Paragraph* paragraph
    mark_teasers(outline)
    find_zones(outline)
    leave_out_suspects(outline)
    sum_prose(outline)
    cdef size_t number, first = 0, main = main_box(nodes, titled_article(outline))
    cdef bint has_text = False
    leave_out_links_and_captions(outline, main)
    for number in range(<Py_ssize_t>outline.paragraph_count - 1, -1, -1):
        paragraph = outline.paragraphs + number
        if holds(nodes, main, paragraph.box) and is_text_paragraph(outline, paragraph):
            has_text = has_text or can_end_text(outline, paragraph, main)
            paragraph.is_kept, first = has_text, number
    if not nodes[main].holds & TITLE:
        keep_title_and_lead(outline, first)
    else:
        start_at_title(outline, nodes[main].prose)

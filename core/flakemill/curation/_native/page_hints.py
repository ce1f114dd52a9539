"""What `extract_text` knows of tags, and of the words in classes, ids and roles. No site is named."""

TAGS = {
    "unseen": """
        script style noscript template iframe object embed canvas svg audio video map noembed noframes
        button select datalist textarea input label rp rt dialog title
    """,
    "block": """
        html body div section article main header footer nav aside form fieldset legend figure figcaption
        address center details summary hgroup menu dir hr dl dt dd ul ol li p blockquote pre listing xmp
        plaintext h1 h2 h3 h4 h5 h6 table caption thead tbody tfoot tr td th
    """,
    # Parts of a text, as against the boxes of a layout.
    "prose": "p blockquote pre listing xmp plaintext h1 h2 h3 h4 h5 h6 ul ol li dl dt dd",
    "heading": "h1 h2 h3 h4 h5 h6",
    "title": "h1",
    "verbatim": "pre listing xmp plaintext",
    "code": "pre listing xmp plaintext code",
    "link": "a",
    "break": "br",
    "item": "li",
    "numbered": "ol",
    "table": "table",
    "row": "tr",
    "cell": "td th",
    "raised": "sup",
    "image": "img picture",
    "section": "section",
    "doubtful": "form figcaption",
    "furniture": "nav aside footer menu",
    "banner": "header",
    "content": "main article",
}

# A word with "*" also counts inside a longer one.
WORDS = {
    # What is never the main text.
    "furniture": """
        comment comments *commentlist* *kommentar* *comentario* *commentaire* disqus replies respond
        *footer* *cookie* consent gdpr *breadcrumb* *related* *newsletter* *recommend* *popup* modal
        contentinfo complementary navigation dialog alertdialog tooltip
    """,
    # What seldom is, though the box around the whole text may bear such a name.
    "doubtful": """
        *sidebar* *navbar* nav navi *menu* *toolbar* pager pagination paging masthead banner skip toc
        *share* *sharing* *social* follow likes rating vote print tools actions
        ad ads adv *advert* *sponsor* *promo* *werbung* anzeige cta *subscri* signup login register donate
        *teaser* popular trending breaking ticker latest recent similar *readmore* more next prev previous
        *byline* author authors autor bio meta *postmeta* postinfo metadata date timestamp published dateline
        tags tag *taglist* categories topics keywords
        *caption* credit credits *copyright* disclaimer disclosure *gallery* *slideshow* carousel slider
        search btn button dropdown overlay notice nocontent
    """,
    "hidden": "editsection noprint",
    "banner": "header",
    # A name of one word from each of these, as "entry-content", outweighs doubtful ones beside it.
    "piece": "article entry post story",
    "body": "body content text",
    # A class that begins with one of these says how a page is filed or laid out, and not what the box is.
    "ignored": "tag category has no not with without is show",
}
HIDING_CLASSES = """
    hidden hide invisible sr-only visually-hidden visuallyhidden screen-reader-text element-invisible
    headerlink widget widget-area
"""

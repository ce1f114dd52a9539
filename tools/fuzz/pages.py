"""`extract_text` on tag soup. It must not fail, make up a word, or let one page change another's text."""

import re
from random import Random

from flakemill import extract_text
from flakemill.curation._native import page_hints
from tools.fuzz.text import random_text

TAGS = sorted({tag for tags in page_hints.TAGS.values() for tag in tags.split()})
TAGS += [
    "b",
    "i",
    "span",
    "nobr",
    "head",
    "math",
    "semantics",
    "annotation",
    "frameset",
    "option",
    "x-y",
    "col",
]
NAMES = [word.strip("*") for words in page_hints.WORDS.values() for word in words.split()]
ATTRIBUTES = [
    "href=/a",
    "href=#",
    "href",
    "hidden",
    "aria-hidden=true",
    "style='display: none'",
    "start=999999999",
]
ATTRIBUTES += [
    "encoding=x-tex",
    "class",
    "class=entry-content",
    "id='",
    "a-name-of-more-than-sixteen-letters=1",
]
ODD = [
    "<",
    ">",
    "</",
    "<!--",
    "-->",
    "<![CDATA[",
    "<?",
    "<!doctype html>",
    "&",
    "&#0;",
    "&shy;",
    "&nbsp;",
    "\0",
    "\r\n",
]
ODD += ["  ", "\t", "\xa0", "¶", "é", "猫", "1", ".", "Advert"]


def _attribute(draw: Random) -> str:
    if draw.random() < 0.4:
        return draw.choice(ATTRIBUTES)
    return f"{draw.choice(['class', 'id'])}='{'-'.join(draw.choices(NAMES, k=draw.randint(1, 2)))}'"


def _soup(draw: Random) -> str:
    """Each of its words has a number of its own."""
    tags = draw.sample(TAGS, draw.randint(1, 12))
    markup = [form.format(tag, _attribute(draw)) for tag in tags for form in ("<{} {}>", "<{}>", "</{}>")]
    words = [f" w#{'x' * size}w " for size in (0, 30, 300)] * len(tags)
    atoms = draw.choices(markup + words + draw.sample(ODD, 3), k=draw.choice([5, 20, 40, 100, 100, 3000]))
    return "".join(atom.replace("w#", f"w{number}") for number, atom in enumerate(atoms))


def _texts(pages: list[str]) -> dict[int, str]:
    records = extract_text([{"number": number, "html": html} for number, html in enumerate(pages)])
    return {int(str(record["number"])): str(record["text"]) for record in records}


def extraction(draw: Random) -> None:
    pages = [_soup(draw) for _ in range(draw.randint(1, 4))]
    pages.append(pages[0][: draw.randrange(200)] + random_text(draw)[:200])
    texts = _texts(pages)
    assert texts == {len(pages) - 1 - number: text for number, text in _texts(pages[::-1]).items()}, pages
    for number, text in texts.items():
        words = re.findall(r"w[0-9]+x*w", text)
        assert text.rstrip(" \n") == text != "", pages[number]
        assert len(words) == len(set(words)), pages[number]
        assert set(words) <= set(re.findall(r"w[0-9]+x*w", pages[number])), pages[number]

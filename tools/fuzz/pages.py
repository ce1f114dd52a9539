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


def _soup(draw: Random) -> str:
    """Its words are numbered in order."""
    tags, parts = draw.sample(TAGS, draw.randint(1, 12)), []
    for number in range(draw.choice([5, 40, 400, 2000])):
        name = "-".join(draw.choices(NAMES, k=draw.randint(1, 2)))
        attribute = draw.choice(["", "", "", f"class='{name}'", f"id={name}", draw.choice(ATTRIBUTES)])
        word = f" w{number}{'x' * draw.choice([0, 30, 300])}w "
        tag = draw.choice(tags)
        parts.append(
            draw.choice([f"<{tag} {attribute}>", f"<{tag}>", f"</{tag}>", word, word, draw.choice(ODD)])
        )
    return "".join(parts)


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

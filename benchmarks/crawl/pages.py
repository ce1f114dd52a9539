"""A crawl of any size whose pages are distinct: real pages' markup, with other prose as their main text."""

import html
import random
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tools.crawl_sample import response

from flakemill import read_records

SITES = 1000
BLOCKED = [f"site{number}.example" for number in range(20)] + [f"spam{n}.example" for n in range(100_000)]
UNCHANGED, COPIED = 0.1, 0.05  # the shares of pages that keep their own text, and that repeat the one before
_TEXT_NODE = re.compile(r"(?is)<(script|style|title)\b.*?</\1|<!--.*?-->|(?<=>)(?P<text>[^<>]{20,})(?=<)")


class Template(NamedTuple):
    markup: list[bytes]  # before, between and after the pieces of main text
    lengths: list[int]  # of those pieces

    @classmethod
    def of(cls, page: str, main_text: str) -> "Template":
        main_text, markup, lengths, end = " ".join(main_text.split()), [], [], 0
        for node in _TEXT_NODE.finditer(page):
            text = " ".join(html.unescape(node["text"] or "").split())
            if len(text) >= 20 and text in main_text:
                markup.append(page[end : node.start()].encode())
                lengths.append(len(text))
                end = node.end()
        return cls([*markup, page[end:].encode()], lengths)

    def filled(self, sentences: Iterator[str]) -> bytes:
        """With about as much text as the real page has."""
        parts, owed = [self.markup[0]], 0
        for length, markup in zip(self.lengths, self.markup[1:], strict=True):
            owed += length
            while owed > 0:
                owed -= len(sentence := next(sentences))
                parts.append(f"{html.escape(sentence, quote=False)} ".encode())
            parts.append(markup)
        return b"".join(parts)


def sentences_of(texts: list[str], chance: random.Random) -> Iterator[str]:
    """Those of the corpus's long paragraphs in their order, and when they run out, in any order."""
    seen = []
    for paragraph in (line for text in texts for line in text.splitlines() if len(line) > 200):
        for sentence in re.split(r"(?<=[.?!]) +", paragraph.strip()):
            seen.append(sentence)
            yield sentence
    while True:
        yield chance.choice(seen)


def pages(web: Path, texts: list[str]) -> Iterator[tuple[str, bytes]]:
    """URLs and their HTML, without end and always the same."""
    chance = random.Random(0)
    articles = [Template.of(page["html"], page["text"]) for page in read_records(web / "articles.jsonl.xz")]
    others = [page["html"].encode() for page in read_records(web / "snippets.jsonl.xz")]
    sentences, body = sentences_of(texts, chance), others[0]
    for number in count():
        if (kind := chance.random()) < UNCHANGED:
            body = chance.choice(others)
        elif kind >= UNCHANGED + COPIED:
            body = chance.choice(articles).filled(sentences)
        yield f"https://site{chance.randrange(SITES)}.example/{number}", body


def write_crawl(source: Iterator[tuple[str, bytes]], folder: Path, megabytes: float, files: int) -> None:
    def record(page: tuple[str, bytes]) -> bytes:
        return response(*page, content_type="text/html; charset=utf-8")

    folder.mkdir(parents=True)
    for number in range(files):
        some, size = [], 0
        while size < megabytes * 1e6 / files:
            some.append(next(source))
            size += len(some[-1][1])
        with ThreadPoolExecutor() as pool, (folder / f"{number:05}.warc.gz").open("wb") as file:
            file.writelines(pool.map(record, some))

"""Curation's compiled loops against their references, on text made of what their rules look for."""

import math
import re
from random import Random
from typing import Any

import numpy as np
from tests.support.plain_curation import matching, personal, quality

from flakemill._native import characters
from flakemill._native.texts import read_batches
from flakemill.curation._native import kernels
from flakemill.curation.rules import choose_rules
from tools.fuzz.text import BLOCK, random_text

PROSE = [
    *' \n\r\t\xa0\u3000.!#{-•…")”。猫กิ्é\u0301\xadßİ🙂\0',
    *["\n\n", "\r\n", "...", "the ", "of ", "a b ", "c d e ", "[1]", "[", "]", "[edit]", "[citation needed]"],
    *["Lorem Ipsum", "JavaScript", "use cookies", "one two three.\n", "abcdefgh", "ABCDEFGHIJKLMNOP ", "42"],
]
FORMULAS = [*"+-=!(,?x3²−", " - ", "\n  ", "Ab", "กขคงจฉชซ", "あ"]
DETAILS = [
    *" .-+():@_x'/=,0129é猫",
    *["::", "00", "12", "255", "415", "555", "2671", "8.8.8.8", "10.", "1.2", "a.b", "@c.de", ".png", "com"],
    *["2001", "db8", "2a00:", ":ff", "+1 ", "+44 ", "(020)", "version ", "v", " to ", "rev.", "415-555-2671"],
    *[
        "020 7946 0958",
        ":1:2:3:4:5:6:7",
        "Tel. ",
        "call ",
        " is ",
        "电话",
        "Тел",
        "☎",
        "my number ",
        "0044 ",
        "scp ",
        ".git",
        " / ",
        "030 ",
        "1234",
        "1999",
    ],
    *[
        "\xa0",
        "–",
        "\u200e",
        "１２",
        "＠",
        "로",
        "(+44) ",
        "git",
        "ssh ",
        "://",
        "@k.",
        "@self.",
        "mT",
        "info",
    ],
    *[
        "4111",
        " 1111",
        "4111 1111 1111 1111",
        "378282246310005",
        "GB82 WEST 1234 5698 7654 32",
        "NO93",
        "8601",
    ],
]


def _texts(draw: Random, atoms: list[str], longest: int = 200) -> list[str]:
    characters.use_vectors(draw.random() < 0.5)
    atoms = draw.sample(atoms, draw.randint(2, 14))
    texts = ["".join(draw.choices(atoms, k=draw.randrange(longest))) for _ in range(draw.randint(1, 4))]
    return [*texts, random_text(draw)[:longest]]


def _run(draw: Random, kernel: kernels.Kernel, texts: list[str]) -> list[Any]:
    """The rows of `texts`, which now and then come after enough others to fill several threads."""
    before = [texts[0] * (BLOCK // (len(texts[0]) + 1)), *texts] * 12 if draw.random() < 0.02 else []
    (batch,) = read_batches(before + texts)
    rows, changes = kernel.run(batch, 2).tolist(), kernel.changes(range(batch.count))
    return [(rows[at], changes.get(at, text)) for at, text in enumerate(texts, len(before))]


def measures(draw: Random) -> None:
    lines: dict[str, Any] = {
        "min_line_words": draw.randrange(4),
        "max_word_length": draw.choice([3, 1000]),
        "require_end_mark": draw.random() < 0.3,
    }
    rules, texts = choose_rules("fineweb", lines), _texts(draw, PROSE)
    for text, (row, rewritten) in zip(texts, _run(draw, rules.kernel(), texts), strict=True):
        cleaned, expected = quality.c4(text, **lines)
        expected |= quality.gopher(text, rules.settings["stop_words"])
        expected |= quality.fineweb(cleaned, quality.is_unspaced(text), 30)
        found = {name: None if math.isnan(x) else x for name, x in zip(kernels.MEASURES, row, strict=True)}
        assert found == expected | {"unspaced": quality.is_unspaced(text)}, repr(text)
        assert rewritten == cleaned, repr(text)


def redaction(draw: Random) -> None:
    texts = _texts(draw, DETAILS, 30)
    for text, (row, rewritten) in zip(texts, _run(draw, kernels.Redactor(kernels.KINDS), texts), strict=True):
        assert rewritten == personal.redact(text), (text, rewritten, personal.redact(text))
        assert sum(row) == len(re.findall(r"\[[A-Z]+\]", rewritten))


def signatures(draw: Random) -> None:
    texts = _texts(draw, PROSE + FORMULAS, 60)
    assert [row for row, _ in _run(draw, kernels.Signer(), texts)] == list(map(matching.signature, texts)), (
        texts
    )
    width = draw.choice([8, 112])
    rows, needed = draw.randint(1, 8), draw.randint(1, width)
    values = np.random.default_rng(draw.getrandbits(32)).integers(0, 2, (draw.choice([9, 300]), width), "u2")
    bands = kernels.Bands(width, rows, needed)
    found = [number for part in np.array_split(values, 3) for number in bands.add(part).tolist()]
    assert found == matching.originals(values.tolist(), rows, needed)


def overlap(draw: Random) -> None:
    texts = _texts(draw, PROSE, 80)
    items = [text[draw.randint(0, len(text)) :][: draw.choice([3, 30, 300])] for text in texts * 2]
    items = [item + draw.choice(["", " other words"]) for item in draw.sample(items, 3)]
    n, coverage = draw.choice([1, 2, 5, 13]), draw.choice([0, 0.3, 0.9, 1])
    kernel = kernels.Overlap([item.encode() for item in items], n, coverage)
    for text, (item, _) in zip(texts, _run(draw, kernel, texts), strict=True):
        assert item in (matching.covered_items(text, items, n, coverage) or [-1]), (text, items, n, coverage)

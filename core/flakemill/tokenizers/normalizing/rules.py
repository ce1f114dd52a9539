"""The tables of NFC and BERT for the compiled normaliser.

The library's NFC and NFD have the data of Unicode 9. Unicode promises that a character keeps its
decomposition and its combining class in later versions, so `unicodedata` is asked only about those.
"""

import unicodedata
from functools import cache

from flakemill._native import unicode
from flakemill._native.unicode import points
from flakemill.tokenizers._native import properties
from flakemill.tokenizers._native.normalizer import Flag, Form, Normalizer
from flakemill.tokenizers._native.tables import CHANGED, Tables


def _decompositions() -> dict[int, str]:
    return {point: unicodedata.normalize("NFD", chr(point)) for point in points(properties.DECOMPOSED)}


def _combining_classes() -> dict[int, int]:
    return {point: unicodedata.combining(chr(point)) for point in points(properties.COMBINING)}


@cache
def nfc() -> Normalizer:
    tables, decomposed, classes = Tables(Form.NFC), _decompositions(), _combining_classes()
    unstable = set(points(properties.UNSTABLE))
    tables.kinds[list(classes)] = list(classes.values())
    tables.replace(decomposed, Flag.REPLACED)
    tables.flag(unstable | classes.keys(), Flag.VISITED | Flag.JOINS)
    tables.flag(classes.keys() - unstable, Flag.SETTLED)
    pairs = {}
    for point in decomposed.keys() - unstable:
        # Hangul's decompositions are not listed: a syllable adds its last letter to the syllable of the rest.
        listed = [int(part, 16) for part in unicodedata.decomposition(chr(point)).split()]
        rest, last = decomposed[point][:-1], decomposed[point][-1]
        left, right = listed if len(listed) == 2 else (ord(unicodedata.normalize("NFC", rest)), ord(last))
        pairs[left << 32 | right] = point
    tables.set_groups(pairs)
    return tables.compiled()


@cache
def bert(*, chinese: bool, strip_accents: bool, lowercase: bool) -> Normalizer:
    """With `clean_text`. Each of its steps works on single characters, so one table holds them all."""
    tables = Tables(Form.BERT, lowers_ascii=lowercase)
    decomposed, classes = (_decompositions(), _combining_classes()) if strip_accents else ({}, {})
    accents = dict.fromkeys(points(properties.BERT_ACCENTS) if strip_accents else ())
    lower: dict[int, str] = {}
    if lowercase:
        small = map(chr, points(unicode.LOWER_CASE))
        lower = dict(zip(points(unicode.HAS_LOWER_CASE), small, strict=True)) | {0x130: "i\u0307"}
    after_nfd = lower | accents
    parts = {point: chr(point) for point in after_nfd} | decomposed
    changed = {point: text.translate(after_nfd) for point, text in parts.items()}
    tables.replace(changed | dict.fromkeys(points(unicode.WHITESPACE), " "))

    # NFD puts marks in order, which shows in the few that are not stripped.
    kept = {chr(point) for point in classes.keys() - accents.keys()}
    tables.kinds[list(classes)] = list(classes.values())
    joining = [point for point, text in changed.items() if not kept.isdisjoint(text)]
    tables.flag([*joining, *map(ord, kept)], Flag.VISITED | Flag.JOINS)
    gone = (point for point, text in changed.items() if not text)
    tables.flag((point for point in gone if classes.keys() >= set(map(ord, parts[point]))), Flag.VANISHES)

    for first, last in properties.BERT_CHINESE if chinese else ():
        tables.flags[first : last + 1] |= int(Flag.VISITED | Flag.SPACED)
    for first, last in properties.BERT_REMOVED:
        tables.flags[first : last + 1], tables.spans[first : last + 1] = int(CHANGED | Flag.VANISHES), 0
    return tables.compiled()

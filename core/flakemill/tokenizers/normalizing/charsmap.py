"""Reads SentencePiece's precompiled character map. The core gets plain tables, and never the map's own bytes.

The map is the size of a double-array trie over UTF-8, the trie, and the replacements, each ended by a NUL.
"""

import base64
import string
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from flakemill._native.unicode import points
from flakemill.errors import FormatError
from flakemill.tokenizers._native import properties
from flakemill.tokenizers._native.normalizer import Flag, Form, Kind, Normalizer
from flakemill.tokenizers._native.tables import NotExactError, Table, Tables, table_of

LONGEST_KEY = 5  # bytes; the library never looks up more
MAX_PATHS = 1 << 17  # of one length. Real maps have some thousands.
BLOCK = 256
HAS_VALUE, IS_VALUE = 1 << 8, 1 << 31
SYLLABLES = 0xAC00, 0xD7A3
LOWERED = dict(zip(string.ascii_uppercase, string.ascii_lowercase, strict=True))


def _entries(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Each short key that starts with no other key, and where its replacement lies in `data`."""
    count = int.from_bytes(data[:4], "little") // 4
    units = np.frombuffer(data, "<u4", count, 4).astype(np.int64)
    data[4 + 4 * count :].decode()
    # A unit is the child of the node at its own place xor its label, and has its own children round `bases`.
    places, labels = np.arange(count), units & (IS_VALUE | 0xFF)
    bases = places ^ (units >> 10) << ((units & 1 << 9) >> 6)
    children = places[(labels > 0) & (labels < BLOCK)]
    children = children[np.argsort(children ^ labels[children], kind="stable")]
    parents = children ^ labels[children]
    nodes, keys = bases[[0]], np.zeros(1, np.int64)
    for size in range(1, LONGEST_KEY + 1):
        if ((nodes | BLOCK - 1) >= count).any():
            raise ValueError("a node lies outside it")
        first = parents.searchsorted(nodes)
        counts = parents.searchsorted(nodes, "right") - first
        if counts.sum() > MAX_PATHS:
            raise NotExactError
        found = children[np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())]
        keys = np.repeat(keys, counts) << 8 | labels[found]
        ends = units[found] & HAS_VALUE > 0
        for key, value in zip(keys[ends].tolist(), units[bases[found[ends]]].tolist(), strict=True):
            yield key.to_bytes(size), 4 + 4 * count + (value & IS_VALUE - 1)
        nodes, keys = bases[found[~ends]], keys[~ends]


def replacements_in(encoded: str) -> dict[str, str]:
    try:
        data = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        return {key.decode(): data[start : data.index(0, start)].decode() for key, start in _entries(data)}
    except (ValueError, IndexError) as error:
        raise FormatError(f"its precompiled_charsmap is damaged ({error}); get the file again") from None


def _grapheme_kinds() -> Table:
    kinds = table_of(
        [
            ((*properties.CONTROLS, (0x110000, 0x110000)), Kind.CONTROL),
            (properties.ATTACHED, Kind.ATTACHED),
            (properties.AFTER_PICTURES, Kind.AFTER_PICTURE),
            (properties.PREPENDED, Kind.PREPENDED),
            (properties.PICTURES, Kind.PICTURE),
            (properties.CONSONANTS, Kind.CONSONANT),
            (((0x1100, 0x115F), (0xA960, 0xA97C)), Kind.LEAD),
            (((0x1160, 0x11A7), (0xD7B0, 0xD7C6), (0x16D63, 0x16D63), (0x16D67, 0x16D6A)), Kind.VOWEL),
            (((0x11A8, 0x11FF), (0xD7CB, 0xD7FB)), Kind.TRAIL),
            ((SYLLABLES,), Kind.CLOSED_SYLLABLE),
        ]
    )
    kinds[SYLLABLES[0] : SYLLABLES[1] : 28] = int(Kind.OPEN_SYLLABLE)
    kinds[points(properties.LINKERS)] |= int(Kind.LINKER)
    kinds[points(properties.BY_LINKERS)] |= int(Kind.BY_LINKER)
    return kinds


@lru_cache(4)
def precompiled(encoded: str) -> Normalizer:
    replacements = replacements_in(encoded)
    # Long texts are cut before a space that follows ASCII, so the map must leave such places as they are.
    printable = {key: value for key, value in replacements.items() if len(key) == 1 and " " <= key <= "~"}
    fixed = {" ", *map(chr, points(properties.PREPENDED))}
    if printable not in ({}, LOWERED) or any(key[0] in fixed for key in replacements):
        raise NotExactError

    tables = Tables(Form.CHARSMAP, lowers_ascii=bool(printable))
    tables.kinds = _grapheme_kinds()
    tables.replace({ord(key): value for key, value in replacements.items() if len(key) == 1})
    groups = {key: value for key, value in replacements.items() if len(key) > 1}
    tables.set_groups({int.from_bytes(key.encode(), "little"): tables.span_of(groups[key]) for key in groups})
    tables.flag({ord(key[1]) for key in groups}, Flag.VISITED | Flag.JOINS)
    if printable:
        tables.flag(points(properties.ATTACHED), Flag.VISITED | Flag.JOINS)
    return tables.compiled()

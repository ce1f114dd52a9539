"""The compiled normalisers against Hugging Face's, on every character and where neighbours matter."""

import base64
import random
from importlib import import_module

import pytest
from tokenizers import normalizers

from flakemill._native.unicode import points
from flakemill.tokenizers._native import properties
from flakemill.tokenizers.normalizing import charsmap, rules
from support.project import CHECKOUT
from support.stand_ins import t5_charsmap
from support.tricky_text import FRAGMENTS

# Planes 4 to 13 are empty, and 15 and 16 are all for private use.
EVERY_POINT = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE1000), 0xF0000, 0x10FFFD, 0x10FFFF]
EVERYTHING = list(map(chr, EVERY_POINT))


def characters(ranges):
    return list(map(chr, points(ranges)))


def mixed(count, *groups):
    """Each group is as likely as any other, whatever its size."""
    rng = random.Random(0)
    return "".join(rng.choice(group) for group in rng.choices(groups, k=count))


def assert_same(ours, theirs, texts):
    for text in texts:
        found, expected = ours(text), theirs.normalize_str(text)
        pairs = enumerate(zip(f"{found}$", f"{expected}$", strict=False))
        at = None if found == expected else next(at for at, (one, other) in pairs if one != other)
        assert at is None, ascii((found[max(at - 8, 0) : at + 8], expected[max(at - 8, 0) : at + 8]))


def texts_with_marks():
    marks, bases = characters(properties.COMBINING), characters(properties.DECOMPOSED)
    letters = [normalizers.NFD().normalize_str(base) for base in bases[:1000] + bases[-700::7] + bases[::99]]
    rare = ["\U0001d165", "\U0001d16d", "\u302e", "\u1b44", "\U0001d15f", "\u08d4", "\u034f", "\u0941", "\0"]
    yield "".join(EVERYTHING)
    yield "\u0323\u0307a\u0345".join(EVERYTHING[:0x3400])
    yield mixed(60_000, marks, letters, characters(properties.UNSTABLE), bases, FRAGMENTS, rare)
    yield "a" + "\u0301\u0f73\U0001d16d\u0323\U0001d165" * 999


def test_nfc():
    decomposed = normalizers.NFD().normalize_str("".join(characters(properties.DECOMPOSED)))
    assert_same(rules.nfc(), normalizers.NFC(), [decomposed, *texts_with_marks()])


@pytest.mark.parametrize("options", [(True, True, True), (True, False, False), (False, False, True)])
def test_bert(options):
    ours = rules.bert(**dict(zip(["chinese", "strip_accents", "lowercase"], options, strict=True)))
    assert_same(ours, normalizers.BertNormalizer(True, *options), texts_with_marks())


def assert_same_map(data, texts):
    assert_same(charsmap.precompiled(base64.b64encode(data).decode()), normalizers.Precompiled(data), texts)


def test_the_character_map_of_t5():
    keys = list(charsmap.replacements_in(base64.b64encode(t5_charsmap()).decode()))
    texts = [joint.join(EVERYTHING) for joint in ("", "²")] + ["\u0301".join(EVERYTHING[:0x3400])]
    assert_same_map(
        t5_charsmap(), [*texts, " ".join(keys), mixed(60_000, keys, FRAGMENTS, "\u0301\u200d\r\n")]
    )


@pytest.mark.parametrize("lowers", [False, True])
def test_a_map_sees_the_library_s_graphemes(monkeypatch, lowers):
    """Whether a mark after one of these keys is dropped shows whether a grapheme starts at the key."""
    monkeypatch.syspath_prepend(CHECKOUT)
    keys = "©™क각가각\u0300\u200d\u0903\r"
    replacements = {key: str(number) for number, key in enumerate(keys)} | {"e\u0301": "é", "ж\u0306": ""}
    replacements |= {"o\u0302\u0301": "ố"} | (charsmap.LOWERED if lowers else {})
    data = import_module("tools.charsmap").compile_charsmap(replacements)
    names = ["CONTROLS", "ATTACHED", "PREPENDED", "PICTURES", "CONSONANTS", "LINKERS", "BY_LINKERS"]
    groups = [characters(getattr(properties, name)) for name in names]
    hangul = characters(((0x1100, 0x11FF), (0xA960, 0xA97F), (0xD7A0, 0xD7FF), (0x16D60, 0x16D6F)))
    common = [keys, keys, "\u0301", "\u0301\u0302\u0306\u200d\u094d", "eoEжa\n", hangul]
    each = "".join(f"{before}{key}\u0301" for before in hangul + list(keys + "aeE") for key in keys + "E")
    assert_same_map(data, [each, mixed(150_000, *groups, *common)])

"""Writes core/flakemill/tokenizers/_native/properties.py by asking `tokenizers` 0.2x.

Run it from the repository's root as `python -m tools.normalizer_tables`. Each of that library's normalisers
has its own version of Unicode, so each is asked about every character.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import normalizers, pre_tokenizers

from tools.charsmap import compile_charsmap
from tools.unicode_classes import CHARACTERS, table

TARGET = Path("core/flakemill/tokenizers/_native/properties.py")
HEADER = f'''\
"""What tokenizers {tokenizers.__version__} knows of each character. Written by tools/normalizer_tables.py."""

from flakemill._native.unicode import parse_ranges
'''
LAST_MARK = "\u0345"  # every other combining mark sorts before this one
JOINER, VIRAMA, ACUTE = "\u200d", "\u094d", "\u0301"


def where(test: Callable[[str], object]) -> set[str]:
    return set(filter(test, CHARACTERS))


def nfc_tables() -> str:
    compose, decompose = normalizers.NFC().normalize_str, normalizers.NFD().normalize_str
    decomposed = where(lambda c: decompose(c) != c)
    unstable = {part for c in decomposed if compose(c) == c for part in decompose(c)[1:]}
    unstable |= {c for c in decomposed if compose(c) != c}
    combining = where(lambda c: not decompose(LAST_MARK + c).startswith(LAST_MARK)) | {LAST_MARK}
    return (
        table("DECOMPOSED", "NFD replaces these.", decomposed)
        + table("UNSTABLE", "NFC replaces these, or may join them to what comes before.", unstable)
        + table("COMBINING", "Both put these in order.", combining - decomposed)
    )


def bert_tables() -> str:
    def only(clean: bool = False, chinese: bool = False, strip: bool = False) -> Any:
        return normalizers.BertNormalizer(clean, chinese, strip, False).normalize_str

    clean, space, strip = only(clean=True), only(chinese=True), only(strip=True)
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    return (
        table("BERT_REMOVED", "BERT's cleaning removes these.", where(lambda c: not clean(c)))
        + table("BERT_CHINESE", "It puts a space on each side of these.", where(lambda c: space(c) != c))
        + table("BERT_ACCENTS", "It strips these as accents.", where(lambda c: not strip(c)))
        + table("BERT_PUNCTUATION", "Each of these is a word.", where(lambda c: len(split(f"a{c}a")) == 3))
    )


@cache
def replacing(character: str) -> Any:
    return normalizers.Precompiled(compile_charsmap({character: "#"})).normalize_str


def joined(before: str, samples: str) -> bool:
    """Whether a grapheme goes on from `before` into a character that is like `samples`.

    A map replaces a short grapheme whole if it has its first character, and that shows where one starts.
    """
    after = next(sample for sample in samples if sample not in before)
    return bool(replacing(after)(before + after + ACUTE).endswith(ACUTE))


def grapheme_tables() -> str:
    attached = where(lambda c: replacing("a")("a" + c) == "#")

    def among_attached(test: Callable[[str], bool]) -> set[str]:
        return set(filter(test, attached))

    after_pictures = among_attached(lambda c: joined(f"®{c}{JOINER}", "©"))
    by_linkers = among_attached(lambda c: joined(f"ख{VIRAMA}{c}", "क"))
    extending = after_pictures & by_linkers

    def beyond_extending(name: str, comment: str, characters: set[str]) -> str:
        return table(name, comment, characters - extending).replace(" = ", " = EXTENDING + ", 1)

    return (
        table("CONTROLS", "No grapheme goes on after these.", where(lambda c: not joined(c, "\u0300\u0302")))
        + table("EXTENDING", "The marks that three of the tables below share.", extending)
        + beyond_extending("ATTACHED", "These join the character before them.", attached)
        + table("PREPENDED", "These join the character after them.", where(lambda c: joined(c, "ab")))
        + table("PICTURES", "U+200D joins two of these.", where(lambda c: joined(c + JOINER, "©®")))
        + beyond_extending("AFTER_PICTURES", "These may come between the first and U+200D.", after_pictures)
        + table("CONSONANTS", "A linker joins two of these.", where(lambda c: joined(c + VIRAMA, "कख")))
        + table("LINKERS", "The linkers.", among_attached(lambda c: joined("ख" + c, "क")))
        + beyond_extending("BY_LINKERS", "These may come beside one.", by_linkers)
    )


if __name__ == "__main__":
    TARGET.write_text(HEADER + nfc_tables() + bert_tables() + grapheme_tables())

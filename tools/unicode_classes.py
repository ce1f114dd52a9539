"""Writes core/flakemill/_native/unicode.py by asking `tokenizers` about every character.

Run it from the repository's root when that library moves to a newer Unicode. A character that changes
class changes token ids, so the table is committed and never taken from the Python that runs us.
"""

import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

TARGET = Path("core/flakemill/_native/unicode.py")
CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
HEADER = f'''\
"""Character classes of tokenizers {tokenizers.__version__}. Written by tools/unicode_classes.py."""


def parse_ranges(text: str) -> tuple[tuple[int, int], ...]:
    """Inclusive (first, last) code points."""
    ends = (item.split("-") for item in text.split())
    return tuple((int(pair[0], 16), int(pair[-1], 16)) for pair in ends)


def points(ranges: tuple[tuple[int, int], ...]) -> list[int]:
    return [point for first, last in ranges for point in range(first, last + 1)]

'''


def matching(pattern: str) -> set[str]:
    keep = pre_tokenizers.Split(Regex(pattern + "+"), "removed", invert=True)
    return {c for piece, _ in keep.pre_tokenize_str("".join(CHARACTERS)) for c in piece}


def digits() -> set[str]:
    pieces = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str("..".join(CHARACTERS))
    return {piece for piece, _ in pieces if len(piece) == 1}


def table(name: str, comment: str, characters: Iterable[str]) -> str:
    """The characters of a list keep their order."""
    items, ordered = [], characters if isinstance(characters, list) else sorted(characters)
    for _, run in groupby(enumerate(map(ord, ordered)), lambda item: item[1] - item[0]):
        first, *rest = (point for _, point in run)
        items.append(f"{first:X}-{rest[-1]:X}" if rest else f"{first:X}")
    lines = textwrap.fill(" ".join(items), 110, break_on_hyphens=False)
    return f'\n# {comment}\n{name} = parse_ranges("""\n{lines}\n""")\n'


def lower_case() -> dict[str, str]:
    pairs = zip(CHARACTERS, map(normalizers.Lowercase().normalize_str, CHARACTERS), strict=True)
    changed = {character: lower for character, lower in pairs if lower != character}
    assert changed.pop("\u0130") == "i\u0307"
    return changed


def main() -> None:
    lower = lower_case()
    numbers, split_off = matching(r"\p{N}"), digits()
    assert numbers <= split_off
    TARGET.write_text(
        HEADER
        + table("LETTERS", r"\p{L}", matching(r"\p{L}"))
        + table("NUMBERS", r"\p{N}", numbers)
        + table("WHITESPACE", r"\s", matching(r"\s"))
        + table("UPPER", r"\p{Lu} and \p{Lt}", matching(r"[\p{Lu}\p{Lt}]"))
        + table("CASELESS", r"\p{Lm} and \p{Lo}. The other letters are \p{Ll}.", matching(r"[\p{Lm}\p{Lo}]"))
        + table("MARKS", r"\p{M}", matching(r"\p{M}"))
        + table("SIGNS", r"\p{P} and \p{S}", matching(r"[\p{P}\p{S}]"))
        + table("EXTRA_DIGITS", "The Digits pre-tokenizer splits off NUMBERS and these.", split_off - numbers)
        + table("HAS_LOWER_CASE", 'Lower case changes these, and U+0130 to "i" with U+0307.', list(lower))
        + table("LOWER_CASE", "What each of those becomes, in the same order.", list(lower.values()))
    )


if __name__ == "__main__":
    main()

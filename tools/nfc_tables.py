"""Writes core/flakemill/tokenizers/engines/nfc_tables.py by asking `tokenizers` 0.2x about every character.

Run it from the repository's root as `python -m tools.nfc_tables`.
"""

from pathlib import Path

import tokenizers
from tokenizers import normalizers

from tools.unicode_classes import CHARACTERS, table

TARGET = Path("core/flakemill/tokenizers/engines/nfc_tables.py")
HEADER = f'''\
"""The characters that NFC involves in tokenizers {tokenizers.__version__}. Written by tools/nfc_tables.py."""

from flakemill._native.unicode import parse_ranges
'''
LAST_MARK = "\u0345"  # every other combining mark sorts before this one


def main() -> None:
    compose, decompose = normalizers.NFC().normalize_str, normalizers.NFD().normalize_str
    marks, bases = set(), set()
    for character in CHARACTERS:
        parts = decompose(character)
        if parts != character:
            bases |= {character, parts[0]}
            marks |= set(parts[1:])
        if compose(character) != character or not decompose(LAST_MARK + character).startswith(LAST_MARK):
            marks.add(character)
    TARGET.write_text(
        HEADER
        + table("MARKS", "Text with none of these is in NFC.", marks)
        + table("BASES", "The other characters that can change, when one of MARKS follows.", bases - marks)
    )


if __name__ == "__main__":
    main()

"""Writes core/flakemill/curation/_native/tables.py. Run it as `python -m tools.curation_tables`.

A change to these tables changes which records are kept, so they are committed and never taken from the
Python that runs us.
"""

import textwrap
import unicodedata
from pathlib import Path

from tools.unicode_classes import matching, table

TARGET = Path("core/flakemill/curation/_native/tables.py")
HEADER = '''\
"""What curation knows of characters. Written by tools/curation_tables.py."""

from flakemill._native.unicode import parse_ranges


def folds() -> list[tuple[str, str]]:
    """Each folded form, with the characters that fold to it."""
    items = (item.split("=") for item in FOLDS.split())
    return [("".join(chr(int(code, 16)) for code in codes.split("+")), sources) for codes, sources in items]

'''
SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# The scripts of eldc's languages.
DETECTED = """
    Common Inherited Latin Arabic Armenian Bengali Cyrillic Devanagari Ethiopic Georgian Greek Gujarati
    Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Lao Malayalam Oriya Tamil Telugu Thai
"""


def folds(characters: set[str], silent: set[str]) -> str:
    """Letters and digits with a case, an accent or a wide form. The core holds each target in four bytes."""
    sources: dict[str, list[str]] = {}
    for character in sorted(characters):
        plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).upper().casefold())
        target = "".join(part for part in plain if part not in silent)
        if target == character or not set(target) <= characters or not 0 < len(target.encode()) <= 4:
            continue
        if character.lower() != character.upper() or (target.isascii() and character < "\U00010000"):
            sources.setdefault(target, []).append(character)
    items = (
        "+".join(f"{ord(c):X}" for c in target) + "=" + "".join(found) for target, found in sources.items()
    )
    lines = textwrap.fill(" ".join(items), 90, break_on_hyphens=False, break_long_words=False)
    comment = "# The code points of a folded form, and the characters that fold to it."
    return f'\n{comment}\nFOLDS = """\n{lines}\n"""\n'


def main() -> None:
    letters = matching(r"\p{L}")
    silent = matching(r"[\x{300}-\x{36F}\p{Default_Ignorable_Code_Point}]") - letters - {"\u200b"}
    emoji = matching(r"[\p{So}&&[\x{2600}-\x{27BF}\x{1F300}-\x{1FAFF}]]")
    operators = matching(r"[\p{Sm}\p{No}*/^%&{}\[\]\\＊／]")
    detected = matching("[" + "".join(rf"\p{{{script}}}" for script in DETECTED.split()) + "]")
    TARGET.write_text(
        HEADER
        + table("UNSPACED", "Letters of scripts that have no spaces.", matching(f"[{SCRIPTS}]") & letters)
        + table("HAN", "The Chinese ones among them.", matching(r"\p{Han}") & letters)
        + table("UNDETECTED", "Letters of scripts that eldc does not know.", letters - detected)
        + table("OPERATORS", "Signs of mathematics and code.", operators)
        + table("EMOJI", "Each of these is a word when texts are compared.", emoji)
        + table("SILENT", "Accents and invisible characters.", silent)
        + table("STOPS", "What ends a sentence.", matching(r"\p{Sentence_Terminal}"))
        + folds(letters | matching(r"\p{N}"), silent)
    )


if __name__ == "__main__":
    main()

"""What the patterns for personal details share."""

import re

from flakemill.curation._native import hints

from .characters import ALNUM, FOLDS, SILENT

DASH = hints.DASH + r"\-"
_LATIN_WORD = f"(?:(?=[\0-\u024f])[{ALNUM}_])"
START, END = rf"(?<!{_LATIN_WORD})(?<![0-9]\.)", rf"(?!{_LATIN_WORD}|\.[0-9])"


def folded(word: str) -> str:
    return re.sub(f"[{SILENT}]", "", word).translate(FOLDS)


def is_one_of(word: str, words: str) -> bool:
    return folded(word) in words.split()

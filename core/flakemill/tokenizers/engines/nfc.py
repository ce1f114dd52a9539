"""NFC exactly as tokenizers 0.2x computes it, under any Python.

That library has the tables of Unicode 9. Unicode promises that text made of older characters keeps its normal
form in later versions, so `unicodedata` is given only such text. Newer characters are left as they are.
"""

import re
import unicodedata
from functools import cache
from itertools import groupby

from flakemill.tokenizers.engines.nfc_tables import BASES, MARKS
from flakemill.tokenizers.engines.patterns import character_class

__all__ = ["MARKS", "normalize"]

LONG_RUN = 64


@cache
def _runs() -> re.Pattern[str]:
    return re.compile(f"[{character_class(BASES)}]?[{character_class(MARKS)}]+")


def normalize(text: str, separators: str = "\n ") -> str:
    """Narrow down to the lines and then the words that need it, since the search for runs is slow."""
    if unicodedata.is_normalized("NFC", text):
        return text
    if not separators:
        return _runs().sub(_normalize_run, text)
    return separators[0].join([normalize(part, separators[1:]) for part in text.split(separators[0])])


def _normalize_run(match: re.Match[str]) -> str:
    run = match[0]
    if len(run) > LONG_RUN:  # unicodedata takes quadratic time to put marks in order
        parts = "".join(unicodedata.normalize("NFD", character) for character in run)
        groups = groupby(parts, key=lambda character: unicodedata.combining(character) > 0)
        run = "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)
    return unicodedata.normalize("NFC", run)

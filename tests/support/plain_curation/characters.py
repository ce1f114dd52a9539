"""The committed tables as classes for regular expressions, whose own classes follow Python's version."""

import re
from fractions import Fraction

from flakemill._native import unicode
from flakemill.curation._native import tables


def _class(ranges: tuple[tuple[int, int], ...]) -> str:
    return "".join(f"\\U{first:08X}-\\U{last:08X}" for first, last in ranges)


BLANK = _class(unicode.WHITESPACE)
LETTER = _class(unicode.LETTERS)
ALNUM = LETTER + _class(unicode.NUMBERS)
UNSPACED = _class(tables.UNSPACED)
ALONE = UNSPACED + _class(tables.EMOJI)
HAN = _class(tables.HAN)
OPERATOR = _class(tables.OPERATORS)
MARK = _class(unicode.MARKS)
SILENT = _class(tables.SILENT)
STOP = _class(tables.STOPS)
WHITE_SPACE = "".join(chr(point) for first, last in unicode.WHITESPACE for point in range(first, last + 1))
FOLDS = {ord(source): target for target, sources in tables.folds() for source in sources}
_HAN, _UNSPACED = re.compile(f"[{HAN}]"), re.compile(f"[{UNSPACED}]")


def weight(word: str) -> Fraction:
    """How much of a word a folded word is."""
    return Fraction(2, 3) if _HAN.match(word) else Fraction(1, 4) if _UNSPACED.match(word) else Fraction(1)

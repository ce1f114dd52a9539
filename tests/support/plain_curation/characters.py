"""The committed tables as classes for regular expressions, whose own classes follow Python's version."""

from flakemill._native import unicode
from flakemill.curation._native import tables


def _class(ranges: tuple[tuple[int, int], ...]) -> str:
    return "".join(f"\\U{first:08X}-\\U{last:08X}" for first, last in ranges)


BLANK = _class(unicode.WHITESPACE)
LETTER = _class(unicode.LETTERS)
ALNUM = LETTER + _class(unicode.NUMBERS)
UNSPACED = _class(tables.UNSPACED)
ALONE = UNSPACED + _class(tables.EMOJI)
MARK = _class(unicode.MARKS)
SILENT = _class(tables.SILENT)
STOP = _class(tables.STOPS)
WHITE_SPACE = "".join(chr(point) for first, last in unicode.WHITESPACE for point in range(first, last + 1))
FOLDS = {ord(source): target for target, sources in tables.folds() for source in sources}

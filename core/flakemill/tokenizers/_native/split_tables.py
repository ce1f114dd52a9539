"""Character classes, by code point, for the splits that need more than letters, digits and whitespace."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from flakemill._native import unicode
from flakemill.tokenizers._native.split import Detail
from flakemill.tokenizers._native.tables import Ranges, Table, table_of

# The classes of characters.pxd. Beyond ASCII two of its bits are free, and matchers.pxi reads them.
LETTER, NUMBER, WHITE, MARK, DOUBTFUL = 1, 2, 4, 8, 32
DEEPSEEK_HAN = ((0x3040, 0x30FF), (0x4E00, 0x9FA5))
LINE_ENDS = ((0x0A, 0x0A), (0x0D, 0x0D))
EVERYTHING = ((0, 0x10FFFF),)
WORD = Detail.UPPER | Detail.LOWER


@cache
def tables_for(pattern: str) -> tuple[Table, Table]:
    """The classes that the bitmaps are made of, and the details that the matchers read."""
    if pattern == "bert":
        from flakemill.tokenizers._native.properties import BERT_PUNCTUATION

        classes = table_of([(EVERYTHING, LETTER), (BERT_PUNCTUATION, 0)])
        return classes, classes
    details = _deepseek_details() if pattern == "deepseek" else _cased_details()
    by_detail = np.array([_class_of(detail, pattern == "deepseek") for detail in range(128)], np.uint8)
    return by_detail[details], details


def _with_common(*layers: tuple[Ranges, int]) -> NDArray[np.uint8]:
    common = [
        (unicode.NUMBERS, Detail.DIGIT),
        (unicode.WHITESPACE, Detail.BLANK),
        (LINE_ENDS, Detail.LINE_END),
    ]
    return table_of([*layers, *common])


def _cased_details() -> Table:
    return _with_common(
        (EVERYTHING, Detail.SIGN),
        (unicode.LETTERS, Detail.LOWER),
        (unicode.UPPER, Detail.UPPER),
        (unicode.CASELESS, WORD),
        (unicode.MARKS, WORD | Detail.SIGN),
    )


def _deepseek_details() -> Table:
    details = _with_common((unicode.LETTERS + unicode.MARKS, WORD), (unicode.SIGNS, Detail.SIGN))
    for first, last in DEEPSEEK_HAN:
        details[first : last + 1] |= int(Detail.HAN)
    return details


def _class_of(detail: int, deepseek: bool) -> int:
    if detail & WORD:
        doubtful = detail & Detail.HAN if deepseek else detail == Detail.UPPER
        return LETTER | (DOUBTFUL if doubtful else 0) | (MARK if detail & Detail.SIGN else 0)
    plain: dict[int, int] = {Detail.DIGIT: NUMBER, Detail.BLANK: WHITE, Detail.SIGN: 0}
    return plain.get(detail, DOUBTFUL)

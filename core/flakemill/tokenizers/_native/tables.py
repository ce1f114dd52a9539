"""Tables by code point, in the form that the compiled core reads."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from flakemill.tokenizers._native.normalizer import Flag, Form, Normalizer

Ranges = tuple[tuple[int, int], ...]
Table = NDArray[np.uint8]

CODE_POINTS = 0x110001  # the last stands for the end of a text
SIZE_BITS = 7
MAX_POOL = 1 << 32 - SIZE_BITS
CHANGED = Flag.VISITED | Flag.REPLACED


class NotExactError(Exception):
    """The core is not certain to give the library's ids for a file, so the library gets that file."""


def table_of(layers: Iterable[tuple[Ranges, int]]) -> Table:
    """A value for each code point. A later layer covers the earlier ones."""
    table = np.zeros(CODE_POINTS, np.uint8)
    for ranges, value in layers:
        for first, last in ranges:
            table[first : last + 1] = int(value)
    return table


class Tables:
    """What the core needs for one normaliser. It never visits printable ASCII, which `lowers_ascii` covers.

    `flags` and `kinds` go by code point, as do `spans`, which say where in `pool` a replacement lies. `keys`
    are sorted, and stand for groups of characters, which `values` replace.
    """

    def __init__(self, form: Form, *, lowers_ascii: bool = False) -> None:
        self.form, self.lowers_ascii = form, lowers_ascii
        self.flags, self.kinds = table_of([]), table_of([])
        self.spans = np.zeros(CODE_POINTS, np.uint32)
        self.pool = bytearray()
        self.set_groups({})

    def flag(self, where: Iterable[int], flags: int) -> None:
        self.flags[np.fromiter(where, np.intp)] |= int(flags)

    def span_of(self, text: str) -> int:
        data, start = text.encode(), len(self.pool)
        if len(data) >> SIZE_BITS or start >= MAX_POOL:
            raise NotExactError
        self.pool += data
        return start << SIZE_BITS | len(data)

    def replace(self, replacements: Mapping[int, str], flags: int = CHANGED) -> None:
        self.spans[list(replacements)] = list(map(self.span_of, replacements.values()))
        self.flag(replacements, flags)

    def set_groups(self, groups: Mapping[int, int]) -> None:
        self.keys = np.array(sorted(groups), np.uint64)
        self.values = np.array([groups[key] for key in sorted(groups)], np.uint32)

    def compiled(self) -> Normalizer:
        self.pool += bytes(16)  # the core copies that much at a time
        return Normalizer(self)

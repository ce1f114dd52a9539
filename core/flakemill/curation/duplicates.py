"""`near_dedup`, and the rule that the flake's `dedup` shares with it."""

import math
import numbers
from array import array
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from flakemill.curation._native import kernels
from flakemill.curation.scanning import check_arguments, scan
from flakemill.errors import InvalidValueError
from flakemill.records.batching import batches
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows
from flakemill.records.operations.keys import digest, key_reader
from flakemill.records.rows import Row
from flakemill.records.stream import Stream, rows_of

T = TypeVar("T")

_LONGEST_BAND = 8
# What 14 bands of 8 find of the pairs whose similarity is 0.8.
_RECALL = Fraction("0.92")


class Similarity(NamedTuple):
    """Two records are copies if they share a band of `rows` places, and `needed` of all `width` places."""

    width: int
    rows: int
    needed: int

    @property
    def is_exact(self) -> bool:
        return self.width < kernels.SIGNATURE_SIZE

    @property
    def band_count(self) -> int:
        return self.width // self.rows

    @property
    def reason(self) -> str:
        return "duplicate" if self.is_exact else "near duplicate"

    def bands(self) -> kernels.Bands:
        return kernels.Bands(*self)

    def sign(self, rows: list[Row], key: str) -> NDArray[np.uint16]:
        if not self.is_exact:
            return scan(kernels.Signer(), rows, key)
        key_of = key_reader(key)
        digests = b"".join([digest(key_of(row, row.position)) for row in rows])
        return np.frombuffer(digests, np.uint16).reshape(len(rows), self.width)


def similarity(threshold: object) -> Similarity:
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, numbers.Real)
        or not 0 < float(threshold) <= 1
    ):
        raise InvalidValueError(f"threshold must be a number above 0 and at most 1, not {threshold!r}.")
    share, width = Fraction(str(threshold)), kernels.SIGNATURE_SIZE
    if share == 1:
        # A digest of 128 bits. With two bands, a chance match of one band's 64 hides no copy.
        return Similarity(width=8, rows=4, needed=8)
    enough = (n for n in range(_LONGEST_BAND, 0, -1) if 1 - (1 - share**n) ** (width // n) >= _RECALL)
    return Similarity(width, next(enough, 1), math.ceil(share * width))


def near_dedup(records: Iterable[T], key: str = "text", threshold: float = 0.8) -> Stream[T]:
    """Yield each record unless an earlier one has about `threshold` of its runs of five words, by MinHash.

    With `threshold=1`, only records whose `key` is exactly equal are duplicates.
    """
    check_arguments(records, key)
    rule = similarity(threshold)

    def run(tally: Tally, records: Iterable[T]) -> Rows:
        bands, origins = rule.bands(), array("q")
        passed, dropped = tally.meter(), tally.meter("dropped", rule.reason)
        for rows in batches(rows_of(records)):
            if tally.recording:
                origins.extend([row.packed_origin() for row in rows])
            for row, original in zip(rows, bands.add(rule.sign(rows, key)).tolist(), strict=True):
                if original < 0:
                    passed.add(row)
                    yield row
                else:
                    dropped.drop(row, other=origins[original] if origins else None)

    return Stream(run, Tally("near_dedup"), records)

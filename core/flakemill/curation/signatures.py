"""The near-duplicate rule's parameters, which `near_dedup` and the flake's `dedup` share."""

import math
import numbers
from fractions import Fraction
from typing import NamedTuple

from flakemill.curation._native import kernels
from flakemill.errors import InvalidValueError

LONGEST_BAND = 8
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
    enough = (n for n in range(LONGEST_BAND, 0, -1) if 1 - (1 - share**n) ** (width // n) >= _RECALL)
    return Similarity(width, next(enough, 1), math.ceil(share * width))

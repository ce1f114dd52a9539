"""`near_dedup`, and the rule that the flake's `dedup` shares with it."""

import math
import numbers
from array import array
from collections.abc import Iterable
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from flakemill.curation._native import kernels
from flakemill.curation.chats import chats_of, said_in
from flakemill.curation.scanning import check_arguments, scan, scan_parts
from flakemill.errors import InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.records.accounts.counts import OperationCounts, keeps_ledger
from flakemill.records.keys import KeyTypes, digest
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts, lasting_origin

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

    def sign(self, batch: Batch, key: str) -> NDArray[np.uint16]:
        if not self.is_exact:
            return _signatures(batch, key)
        digests = b"".join(map(digest, batch.values(key)))
        return np.frombuffer(digests, np.uint16).reshape(len(batch), self.width)


def _signatures(batch: Batch, key: str) -> NDArray[np.uint16]:
    """Two chats agree in a place only if all their messages do, so a long one in common hides no other."""
    if (chats := chats_of(batch, key)) is None:
        return scan(kernels.Signer(), batch, key)
    parts = [list(map(said_in, chat)) or [""] for chat in chats]
    factors = np.array([2 * turn + 1 for texts in parts for turn in range(len(texts))]).astype(np.uint16)
    firsts = list(accumulate(map(len, parts[:-1]), initial=0))
    weighted = scan_parts(kernels.Signer(), parts, batch, key) * factors[:, None]
    return np.asarray(np.add.reduceat(weighted, firsts, dtype=np.uint16))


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

    Short texts must also have the same numbers and operators, and chats must be alike in every message. With
    `threshold=1`, only records whose `key` is exactly equal are duplicates.
    """
    check_arguments(records, key)
    rule = similarity(threshold)

    def run(records: Iterable[T]) -> Judging:
        bands, origins, types = rule.bands(), array("q"), KeyTypes()
        for batch in batches_of(records):
            verdicts = Verdicts(batch)
            for value in batch.values(key) if rule.is_exact else ():
                types.check(value)
            if keeps_ledger():
                origins.extend([lasting_origin(batch, row) for row in range(len(batch))])
            for row, original in enumerate(bands.add(rule.sign(batch, key)).tolist()):
                if original >= 0:
                    verdicts.drop(row, rule.reason, other=origins[original] if origins else 0)
            yield verdicts

    return Stream(run, OperationCounts("near_dedup"), records)

"""`keep`, `dedup` and `split`."""

import math
import numbers
import sys
from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.records.accounts.counts import OperationCounts, keeps_ledger
from flakemill.records.keys import Key, KeyTypes, check_key, digest, key_set, seed_bytes
from flakemill.records.script_records import check_records
from flakemill.records.stream import Judging, Stream, batches_of, each_record, held_against
from flakemill.records.verdicts import Verdicts, lasting_origin, lasting_origins

if TYPE_CHECKING:
    from pyarrow.compute import Expression

T = TypeVar("T")

_BIN_BITS = 16
_NO_CHANCE = 1e-9
# The sum of the keys' salted hashes, for each part that `split` has made in this process.
_parts_made: set[int] = set()


def keep(records: Iterable[T], predicate: "Callable[[T], object] | Expression", reason: str) -> Stream[T]:
    """Yield the records that `predicate` accepts, and count the others under `reason`.

    `predicate` is a function of a record, or an expression of `pyarrow.compute`.
    """
    check_records(records, "records")
    expression = getattr(sys.modules.get("pyarrow.compute"), "Expression", ())
    if not callable(predicate) and not isinstance(predicate, expression):
        raise InvalidTypeError(f"predicate must be a function of a record, not {type(predicate).__name__}.")
    if not isinstance(reason, str) or not reason:
        raise InvalidValueError(
            f'reason must say why a record is dropped, as in "too short", not be {reason!r}.'
        )

    counts = OperationCounts("keep", reason, [("dropped", reason)])
    if not callable(predicate):
        from flakemill.records.expressions import kept_by

        return Stream(partial(kept_by, predicate, reason), counts, records)

    def decide(verdicts: Verdicts, row: int, record: T) -> None:
        if not predicate(record):
            verdicts.drop(row, reason)

    return Stream(lambda records: each_record(records, decide), counts, records)


def dedup(records: Iterable[T], key: Key, *, against: Iterable[Any] = ()) -> Stream[T]:
    """Yield the first record of each key, unless a record in `against` has that key too."""
    against = () if against is None else against
    check_records(records, "records")
    check_records(against, "against")
    check_key(key)

    def run(records: Iterable[T], against: Iterable[Any]) -> Judging:
        seen = _SeenKeys(key)
        seen.exclude(against)
        yield from seen.judge(records)

    return Stream(run, OperationCounts("dedup"), records, against)


class _SeenKeys:
    """The keys so far, numbered as they came. Those of `against` come first."""

    def __init__(self, key: Key) -> None:
        self._key, self._keys, self._excluded = key, key_set(), 0
        self._origins = array("q") if keeps_ledger() else None  # of each key's first record

    def exclude(self, against: Iterable[Any]) -> None:
        unheard = OperationCounts("dedup", shared=False)
        deque(batches_of(Stream(self.judge, unheard, held_against(against))), maxlen=0)
        self._excluded = self._keys.count

    def judge(self, records: Iterable[Any]) -> Judging:
        return each_record(records, self._decide, self._decide_all if isinstance(self._key, str) else None)

    def _decide(self, verdicts: Verdicts, row: int, record: Any) -> None:
        first = self._keys.add(_key_of(self._key, verdicts.batch, row, record))
        if first >= 0:
            self._drop(verdicts, row, first)
        elif self._origins is not None:
            self._origins.append(lasting_origin(verdicts.batch, row))

    def _decide_all(self, verdicts: Verdicts) -> None:
        batch, name = verdicts.batch, str(self._key)
        texts = batch.arrow_texts(name)
        firsts = self._keys.add_all(batch.values(name) if texts is None else texts)
        if self._origins is not None:
            self._origins.extend(
                lasting_origins(batch, [row for row, first in enumerate(firsts) if first < 0])
            )
        for row, first in enumerate(firsts):
            if first >= 0:
                self._drop(verdicts, row, first)

    def _drop(self, verdicts: Verdicts, row: int, first: int) -> None:
        reason = "excluded" if first < self._excluded else "duplicate"
        verdicts.drop(row, reason, other=self._origins[first] if self._origins else 0)


def _key_of(key: Key, batch: Batch, row: int, record: Any) -> object:
    if not isinstance(key, str):
        return key(record)
    return record[key] if type(record) is dict and key in record else batch.value(row, key)


def split(
    records: Iterable[T], fractions: Mapping[str, float], key: Key, seed: int = 0
) -> Stream[tuple[str, T]]:
    """Yield `(name, record)`. The name depends only on the record's key, the fractions and the seed."""
    check_records(records, "records")
    if not isinstance(fractions, Mapping) or not all(isinstance(name, str) for name in fractions):
        raise InvalidTypeError('fractions must map names to numbers, as in {"train": 0.9, "test": 0.1}.')
    names = sorted(fractions)
    shares = [exact(fractions[name], f"fractions[{name!r}]") for name in names]
    total = sum(shares, Fraction())
    if not math.isclose(total, 1, abs_tol=1e-6):
        raise InvalidValueError(f"fractions must add up to 1, not {float(total):g}.")
    bounds = [int(share / total * 2**128) for share in accumulate(shares)]
    check_key(key)
    salt = b"split:" + seed_bytes(seed)

    def run(records: Iterable[T]) -> Judging:
        types, bins, sums = KeyTypes(), set(), dict.fromkeys(names, 0)

        def decide(verdicts: Verdicts, row: int, record: T) -> None:
            value = _key_of(key, verdicts.batch, row, record)
            place = int.from_bytes(digest(value, salt))
            types.check(value)
            bins.add(place >> (128 - _BIN_BITS))
            verdicts.parts[row] = name = names[bisect_right(bounds, place)]
            sums[name] += place
            verdicts.batch.records()[row] = name, record

        yield from each_record(records, decide)
        is_known_part = len(bins) > 1 and sum(sums.values()) in _parts_made
        if max(shares) < total and (is_known_part or _is_one_part(bins)):
            raise InvalidValueError(
                f"These records are a part of an earlier split with the same key and seed={seed}, so "
                f"they cannot have these fractions. Pass another seed, such as seed={seed + 1}."
            )
        _parts_made.update(set(sums.values()) - {sum(sums.values())})

    return Stream(run, OperationCounts("split", shown=[("parts", name) for name in names]), records)


def _is_one_part(bins: set[int]) -> bool:
    """Whether the keys' hashes keep to a stretch of their range, more closely than chance allows.

    That tells a part that another process made, or that has been filtered since.
    """
    if not bins:
        return False
    stretch = (max(bins) - min(bins) + 1) / (1 << _BIN_BITS)
    return len(bins) * stretch ** (len(bins) - 1) < _NO_CHANCE


def exact(number: object, name: str) -> Fraction:
    """A share as it was written: 0.1 is one tenth."""
    if isinstance(number, numbers.Real) and not isinstance(number, bool) and 0 <= float(number) < math.inf:
        return Fraction(str(number))
    raise InvalidValueError(f"{name} must be a number, zero or more, not {number!r}.")

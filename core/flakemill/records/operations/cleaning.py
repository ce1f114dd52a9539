"""`keep`, `dedup` and `split`."""

import math
import numbers
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Mapping
from fractions import Fraction
from itertools import accumulate
from typing import Any, TypeVar

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.counts import Tally
from flakemill.records.operations.keys import DigestSet, Key, digester, seed_bytes
from flakemill.records.stream import Stream, check_records

T = TypeVar("T")


def keep(records: Iterable[T], predicate: Callable[[T], object], reason: str) -> Stream[T]:
    """Yield the records that `predicate` accepts, and count the others under `reason`."""
    check_records(records, "records")
    if not callable(predicate):
        raise InvalidTypeError(f"predicate must be a function of a record, not {type(predicate).__name__}.")
    if not isinstance(reason, str) or not reason:
        raise InvalidValueError(
            f'reason must say why a record is dropped, as in "too short", not be {reason!r}.'
        )

    def run(tally: Tally, records: Iterable[T]) -> Generator[T, None, None]:
        for record in records:
            if predicate(record):
                tally.add()
                yield record
            else:
                tally.add("dropped", reason)

    tally = Tally("keep", reason)
    tally.add("dropped", reason, 0)
    return Stream(run, tally, records)


def dedup(records: Iterable[T], key: Key, *, against: Iterable[Any] = ()) -> Stream[T]:
    """Yield the first record of each key, unless a record in `against` has that key too."""
    against = () if against is None else against
    check_records(records, "records")
    check_records(against, "against")
    digest = digester(key)

    def run(tally: Tally, records: Iterable[T], against: Iterable[Any]) -> Generator[T, None, None]:
        excluded, seen = DigestSet(), DigestSet()
        held_out = 0
        for held_out, record in enumerate(against, 1):
            excluded.add(digest(record, held_out))
        if not held_out and isinstance(against, Stream) and against.counts["out"]:
            raise InvalidValueError("against= has been read to its end already. Call read_records again.")
        for number, record in enumerate(records, 1):
            found = digest(record, number)
            if held_out and found in excluded:
                tally.add("dropped", "excluded")
            elif seen.add(found):
                tally.add()
                yield record
            else:
                tally.add("dropped", "duplicate")

    return Stream(run, Tally("dedup"), records, against)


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
    digest = digester(key, b"split:" + seed_bytes(seed))

    def run(tally: Tally, records: Iterable[T]) -> Generator[tuple[str, T], None, None]:
        for name in names:
            tally.add("parts", name, 0)
        for number, record in enumerate(records, 1):
            name = names[bisect_right(bounds, int.from_bytes(digest(record, number)))]
            tally.add("parts", name)
            yield name, record

    return Stream(run, Tally("split"), records)


def exact(number: object, name: str) -> Fraction:
    """A share as it was written: 0.1 is one tenth."""
    if isinstance(number, numbers.Real) and not isinstance(number, bool) and 0 <= float(number) < math.inf:
        return Fraction(str(number))
    raise InvalidValueError(f"{name} must be a number, zero or more, not {number!r}.")

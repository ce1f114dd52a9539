"""`keep`, `dedup` and `split`."""

import math
import numbers
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows, Seen, accepted, joined, unique
from flakemill.records.operations.keys import Key, digest, key_reader, key_set, seed_bytes
from flakemill.records.operations.lookups import fields_read
from flakemill.records.spans import Spans
from flakemill.records.stream import NamedStream, Stream, check_records, is_spent, rows_of, spans_of

if TYPE_CHECKING:
    from pyarrow.compute import Expression

T = TypeVar("T")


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

    tally = Tally("keep", reason)
    tally.add("dropped", reason, 0)
    if not callable(predicate):
        from flakemill.records.operations.expressions import kept_by

        return kept_by(predicate, records, tally, reason)

    def run(tally: Tally, records: Iterable[T]) -> Rows:
        passed, dropped = tally.meter(), tally.meter("dropped", reason)
        return accepted(rows_of(records), predicate, fields_read(predicate), passed, dropped)

    return Stream(run, tally, records)


def dedup(records: Iterable[T], key: Key, *, against: Iterable[Any] = ()) -> Stream[T]:
    """Yield the first record of each key, unless a record in `against` has that key too."""
    against = () if against is None else against
    check_records(records, "records")
    check_records(against, "against")
    key_of = key_reader(key)

    name = key if isinstance(key, str) else None

    def seen_in(against: Iterable[Any], tally: Tally) -> Seen:
        if is_spent(against):
            raise InvalidValueError("against= has been read to its end already. Call read_records again.")
        seen = Seen(key_set(), name, key_of, tally.recording)
        seen.exclude(rows_of(against))
        return seen

    def run(tally: Tally, records: Iterable[T], against: Iterable[Any]) -> Rows:
        # In a generator, so that `against` is read no sooner than the first record.
        return joined(unique(rows, seen_in(against, tally), tally) for rows in [rows_of(records)])

    def in_spans(tally: Tally, records: Iterable[T], against: Iterable[Any]) -> Spans:
        seen = seen_in(against, tally)
        for span in spans_of(records):
            yield span.narrowed(unique(span.visit(), seen, tally))

    return Stream(run, Tally("dedup"), records, against, in_spans=None if name is None else in_spans)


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
    key_of, salt = key_reader(key), b"split:" + seed_bytes(seed)

    def run(tally: Tally, records: Iterable[T]) -> Rows:
        for name in names:
            tally.add("parts", name, 0)
        meters = [tally.meter("parts", name) for name in names]
        for number, row in enumerate(rows_of(records), 1):
            part = bisect_right(bounds, int.from_bytes(digest(key_of(row, number), salt)))
            meters[part].add(row)
            yield row.source.row((names[part], row), row.position)

    return NamedStream(run, Tally("split"), records)


def exact(number: object, name: str) -> Fraction:
    """A share as it was written: 0.1 is one tenth."""
    if isinstance(number, numbers.Real) and not isinstance(number, bool) and 0 <= float(number) < math.inf:
        return Fraction(str(number))
    raise InvalidValueError(f"{name} must be a number, zero or more, not {number!r}.")

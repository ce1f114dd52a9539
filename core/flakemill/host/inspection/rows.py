"""The first rows in which two tables differ. Rows are paired by position."""

from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flakemill.formats.names import Record
from flakemill.host.inspection import value_text
from flakemill.results.contents import MASK, Ids, RowSource, with_ids
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens import TokenArray

# How many rows, and how many numbers, are compared in one step.
_ROWS = 1 << 12
_NUMBERS = 1 << 22


class RowPair(NamedTuple):
    position: int
    a: Record | None
    b: Record | None
    line: int | None = None


class Side(NamedTuple):
    table: RowSource
    tokenizer: BaseTokenizer | None


def differing_rows(a: Side, b: Side, limit: int) -> tuple[list[dict[str, Any]], bool]:
    """Up to `limit` rows, and whether there are more."""
    found: list[RowPair] = []
    retokenized: list[RowPair] = []
    # Another vocabulary changes every row's ids. The rows that matter then are those whose text changed.
    by_text = bool(a.tokenizer and b.tokenizer and a.tokenizer.fingerprint != b.tokenizer.fingerprint)
    for pair in _pairs(a.table, b.table):
        if not by_text or not _same_text(pair, a, b):
            found.append(pair)
            if len(found) > limit:
                break
        elif len(retokenized) <= limit:
            retokenized.append(pair)
    pairs = found or retokenized
    return [_describe(pair, a, b) for pair in islice(pairs, limit)], len(pairs) > limit


def _pairs(a: RowSource, b: RowSource) -> Iterator[RowPair]:
    if a.length is None or b.length is None:
        yield from _streamed_pairs(a, b)
        return
    shared = min(a.length, b.length)
    for start in range(0, shared, _ROWS):
        for index in _suspects(a, b, start, min(start + _ROWS, shared)):
            if not value_text.same(left := a.row(index), right := b.row(index)):
                yield RowPair(index, left, right)
    for index in range(shared, max(a.length, b.length)):
        yield RowPair(
            index, a.row(index) if index < a.length else None, b.row(index) if index < b.length else None
        )


def _streamed_pairs(a: RowSource, b: RowSource) -> Iterator[RowPair]:
    both = zip_longest(a.records(), b.records(), fillvalue=(None, None))
    for index, ((line, left), (other_line, right)) in enumerate(both):
        if not value_text.same(left, right):
            yield RowPair(index, left and with_ids(left), right and with_ids(right), line or other_line)


def _suspects(a: RowSource, b: RowSource, start: int, stop: int) -> range:
    """The rows from `start` to `stop`, unless whole arrays show at once that they are equal."""
    equal = a.columns.keys() == b.columns.keys() and all(
        _surely_equal(column, b.columns[name], start, stop) for name, column in a.columns.items()
    )
    return range(0) if equal else range(start, stop)


def _surely_equal(a: Any, b: Any, start: int, stop: int) -> bool:
    if isinstance(a, TokenArray) and isinstance(b, TokenArray):
        return all(map(_equal, _documents(a, start, stop), _documents(b, start, stop)))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.dtype == b.dtype and not a.dtype.hasobject and _equal(a[start:stop], b[start:stop])
    return False


def _documents(column: TokenArray, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
    bounds = column.offsets[start : stop + 1]
    return np.diff(bounds), column.ids[bounds[0] : bounds[-1]]


def _equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    step = max(1, _NUMBERS * len(a) // max(a.size, 1))
    return a.shape == b.shape and all(
        np.array_equal(a[start : start + step], b[start : start + step]) for start in range(0, len(a), step)
    )


def _same_text(pair: RowPair, a: Side, b: Side) -> bool:
    def readable(record: Record | None, side: Side) -> object:
        return record and {
            name: value_text.as_text(value, side.tokenizer) if isinstance(value, Ids) else value
            for name, value in record.items()
            if name != MASK  # which follows the ids
        }

    return value_text.same(readable(pair.a, a), readable(pair.b, b))


def field_differences(
    left: Record | None, right: Record | None, a: BaseTokenizer | None = None, b: BaseTokenizer | None = None
) -> list[dict[str, Any]]:
    fields = []
    for name in (left or {}) | (right or {}):
        values = [record[name] for record in (left, right) if record and name in record]
        shown = [
            value_text.as_text(record[name], tokenizer) if record and name in record else None
            for record, tokenizer in ((left, a), (right, b))
        ]
        differs = len(values) < 2 or not value_text.same(*values)
        label = str(name)
        if differs and shown[0] == shown[1]:
            if all(isinstance(value, Ids) for value in values):
                fields.append(_field(label, shown, differs=False))
                label, shown = f"{name}, as ids", [value_text.as_text(value) for value in values]
            else:
                shown = [repr(value) for value in values]
        fields.append(_field(label, shown, differs=differs))
    return fields


def _describe(pair: RowPair, a: Side, b: Side) -> dict[str, Any]:
    index, left, right, line = pair
    return {
        "table": a.table.name,
        "unit": a.table.unit,
        "number": a.table.number(index),
        "line": line,
        "only_in": "b" if left is None else "a" if right is None else None,
        "fields": field_differences(left, right, a.tokenizer, b.tokenizer),
    }


def _field(name: str, shown: list[str | None], *, differs: bool) -> dict[str, Any]:
    a, b = shown
    if a is not None and b is not None:
        a, b = value_text.around_difference(a, b)
    else:
        a, b = a and value_text.clipped(a), b and value_text.clipped(b)
    return {"name": name, "differs": differs, "a": a, "b": b}

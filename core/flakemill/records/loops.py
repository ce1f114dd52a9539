"""What is done for every line and row.

Each loop takes one row at a time. So a script's functions are called in the order in which a chain of plain
generators would call them, and the counts are right wherever it stops.
"""

import threading
from array import array
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from flakemill.records.origins import Origin
from flakemill.records.rows import Chunk, Name, Number, Row, Source

try:
    from cython import Py_ssize_t  # compiled, a C integer
except ImportError:
    Py_ssize_t = int

Rows = Generator[Row, None, None]
_Value = float | str | None
_Other = Origin | int | None  # the number is a packed origin

_ALL_BITS, _ODD, _OTHER_ODD = 2**64 - 1, 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93


class _Latest(threading.local):
    row: Row | None = None


# The row whose record a stream gave to the script last.
latest = _Latest()


class Meter:
    """Counts the rows that go one way: on, into one part, or out for one reason."""

    def __init__(self, tally: Any, kind: str, name: Name) -> None:
        self.tally, self.kind, self.name = tally, kind, name
        self.total = 0
        self.recording = tally.recording
        self.is_bound = False  # to a cell in the step's journal

    def add(self, row: Row) -> None:
        self.total += 1
        if self.recording:
            source = row.source
            if not self.is_bound:
                self.cell, self.is_bound = self.tally.cell_for(self, source), True
                self.journal = self.tally.journal()
            trace = (source.identity + row.position) * _ODD & _ALL_BITS
            trace = (trace ^ trace >> 32) * _OTHER_ODD & _ALL_BITS
            self.cell[1] += 1
            self.cell[2] = self.cell[2] + (trace ^ trace >> 32) & _ALL_BITS
            if not source.in_store:
                self.cell[3] = 1

    def add_all(self, rows: Iterator[Row], count: Number) -> None:
        if not self.recording:
            self.total += count
            return
        for row in rows:
            self.add(row)

    def drop(self, row: Row, value: _Value = None, other: _Other = None) -> None:
        """Count a row, and enter it in the ledger with the value or the other record that decided."""
        self.add(row)
        if self.recording:
            self.journal.drop(self.cell[0], row.brief_origin(), value, other or 0)


def joined(pieces: Iterable[Rows]) -> Rows:
    for piece in pieces:
        yield from piece


def filled(
    lines: Iterable[bytes], part: Number, parts: Py_ssize_t, after: Py_ssize_t
) -> Iterator[tuple[int, bytes]]:
    """Every `parts`th line that is not blank, from `part` on, with its number if that is past `after`."""
    line: bytes
    number: Py_ssize_t
    to_skip: Py_ssize_t = part
    for number, line in enumerate(lines, 1):
        if line[0] == 0xEF:  # `cat` leaves the marks of the files that it joins
            line = line.removeprefix(BOM_UTF8)
        if line and (line[0] > 32 or not line.isspace()):
            if not to_skip and number > after:
                yield number, line
            to_skip = (to_skip or parts) - 1


def parsed(
    lines: Iterable[tuple[int, bytes]],
    parse: Callable[[bytes], Any],
    parse_slowly: Callable[[int, bytes], Any],
) -> Iterator[tuple[int, Any]]:
    """A line that `parse` makes no dict of goes to `parse_slowly`, which gives one or None."""
    for number, line in lines:
        try:
            record = parse(line)
        except Exception:
            record = None
        if type(record) is dict or (record := parse_slowly(number, line)) is not None:
            yield number, record


def file_rows(records: Iterable[tuple[int, Any]], source: Source, passed: Meter) -> Rows:
    for position, record in records:
        row = source.row(record, position)
        passed.add(row)
        yield row


def table_rows(chunk: Chunk, positions: Iterable[int], source: Source, passed: Meter | None) -> Rows:
    for index, position in enumerate(positions):
        row = source.chunk_row(chunk, index, position)
        if passed is not None:
            passed.add(row)
        yield row


def visiting(row: Row, positions: Sequence[int], indices: Iterable[int]) -> Rows:
    """Makes `row` each of these rows of its chunk in turn."""
    first: Py_ssize_t = positions[0] if positions else 0
    step: Py_ssize_t = positions.step if isinstance(positions, range) else 0  # indexing a range is slow
    for index in indices:
        row.index, row.changes = index, None
        row.position = first + step * row.index if step else positions[index]
        yield row


def indices_of(rows: Iterator[Row]) -> list[int]:
    row: Row
    indices = []
    for row in rows:
        indices.append(row.index)
    return indices


def script_rows(values: Iterable[Any], source: Source) -> Rows:
    """A record that a generator only passes on is known again, and keeps its origin and types."""
    borrowed = not isinstance(values, list | tuple)
    for position, value in enumerate(values, 1):
        row: Row | None = latest.row
        if row is None or row.made is not value or not borrowed or type(value) is not dict:
            row = source.row(value, position)
        row.borrowed = borrowed
        yield row


def accepted(
    rows: Iterator[Row],
    predicate: Callable[[Any], object],
    names: list[str] | None,
    passed: Meter,
    dropped: Meter,
) -> Rows:
    row: Row
    for row in rows:
        if predicate(row.part(names)):
            passed.add(row)
            yield row
        else:
            dropped.drop(row)


class Seen:
    """The keys of the rows so far, numbered as they came. `name` is the key's field, if it is one."""

    def __init__(
        self, keys: Any, name: Name | None, key_of: Callable[[Row, int], object], recording: bool
    ) -> None:
        self._keys, self._add = keys, keys.add
        self._add_in_place: Any = getattr(keys, "add_in_place", None)
        self._name, self._key_of = name, key_of
        self._origins = array("q") if recording else None
        self.count = self.excluded = 0  # of all keys, and of those that came first, from `against`
        self._rows = 0  # for a message

    def exclude(self, against: Iterator[Row]) -> None:
        for row in against:
            self.first_with_key_of(row)
        self.excluded, self._rows = self.count, 0

    def first_with_key_of(self, row: Row) -> int:
        """The number of the row's key, or -1 if it is new."""
        self._rows += 1
        name, chunk, column = self._name, row.chunk, None
        if name is not None and chunk is not None and row.changes is None and not row.is_made():
            if name not in chunk.in_place:
                is_there = self._add_in_place is not None and name in chunk.names
                chunk.in_place[name] = self._keys.in_place(chunk.table.column(name)) if is_there else None
            column = chunk.in_place[name]
        if column is not None:
            first: Number = self._add_in_place(column, row.index)
        elif name is not None and type(row.made) is dict and name in row.made:
            first = self._add(row.made[name])
        else:
            first = self._add(self._key_of(row, self._rows))
        if first < 0:
            self.count += 1
            if self._origins is not None:
                self._origins.append(row.packed_origin())
        return first

    def origin(self, first: int) -> int | None:
        return None if self._origins is None else self._origins[first]


def unique(rows: Iterator[Row], seen: Seen, tally: Any) -> Rows:
    passed: Meter = tally.meter()
    duplicate: Meter = tally.meter("dropped", "duplicate")
    excluded: Meter = tally.meter("dropped", "excluded")
    row: Row
    first: Py_ssize_t
    for row in rows:
        first = seen.first_with_key_of(row)
        if first < 0:
            passed.add(row)
            yield row
        else:
            (excluded if first < seen.excluded else duplicate).drop(row, None, seen.origin(first))


def judged(rows: Iterable[Row], flags: bytes, passed: Meter, dropped: Meter) -> Rows:
    """The rows whose byte is not zero."""
    row: Row
    place: Py_ssize_t
    for place, row in enumerate(rows):
        if flags[place]:
            passed.add(row)
            yield row
        else:
            dropped.drop(row)

"""What is done for every row.

Each loop takes one row at a time. So a script's functions are called in the order in which a chain of plain
generators would call them, and the counts are right wherever it stops.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from flakemill.records.origins import Origin
from flakemill.records.rows import Chunk, Row, Source, chunk_row, new_row

Rows = Generator[Row, None, None]


class _Latest(threading.local):
    row: Row | None = None


# The row whose record a stream gave to the script last.
latest = _Latest()


class Meter:
    """Counts the rows that go one way: on, into one part, or out for one reason."""

    def __init__(self, tally: Any, kind: str, name: str) -> None:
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
            trace = (source.identity + row.position) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
            trace = (trace ^ trace >> 32) * 0xD6E8FEB86659FD93 & 0xFFFFFFFFFFFFFFFF
            self.cell[1] += 1
            self.cell[2] = self.cell[2] + (trace ^ trace >> 32) & 0xFFFFFFFFFFFFFFFF
            if not source.in_store:
                self.cell[3] = 1

    def drop(self, row: Row, value: float | str | None = None, other: Origin | int | None = None) -> None:
        """Count a row, and enter it in the ledger with the value or the other record that decided."""
        self.add(row)
        if self.recording:
            self.tally.enter(self.cell[0], row.origin(), value, other)


def file_rows(records: Iterable[tuple[int, Any]], source: Source, passed: Meter) -> Rows:
    for position, record in records:
        row = new_row(record, source, position)
        passed.add(row)
        yield row


def table_rows(chunk: Chunk, positions: Iterable[int], source: Source, passed: Meter | None) -> Rows:
    for index, position in enumerate(positions):
        row = chunk_row(chunk, index, source, position)
        if passed is not None:
            passed.add(row)
        yield row


def script_rows(values: Iterable[Any], source: Source) -> Rows:
    """A record that a generator only passes on is known again, and keeps its origin and types."""
    borrowed = not isinstance(values, list | tuple)
    for position, value in enumerate(values, 1):
        row: Row | None = latest.row
        if row is None or row.made is not value or not borrowed or type(value) is not dict:
            row = new_row(value, source, position)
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


def judged(verdicts: Iterable[tuple[list[Row], bytes]], passed: Meter, dropped: Meter) -> Rows:
    """The rows whose byte is not zero."""
    row: Row
    for batch, flags in verdicts:
        for place, row in enumerate(batch):
            if flags[place]:
                passed.add(row)
                yield row
            else:
                dropped.drop(row)

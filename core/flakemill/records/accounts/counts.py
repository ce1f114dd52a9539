"""The counts of one call of an operation, which in a step also go to the journal."""

import os
import weakref
import zlib
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from flakemill.formats.batch import Batch
from flakemill.formats.origins import POSITION_BITS, unpack
from flakemill.records.accounts.journal import DropDetails, Journal
from flakemill.records.accounts.passes import Counts, summary

_HALF = 2**32

_journals: dict[str, Journal] = {}
_recording: "weakref.WeakSet[OperationCounts]" = weakref.WeakSet()
_serials = count(1)


def keeps_ledger() -> bool:
    """Whether this process is part of a step, and so there is any use in remembering origins."""
    return bool(os.environ.get("FLAKEMILL_COUNTS"))


class OperationCounts:
    """`label` keeps different filters apart, and the counts in `shown` appear even while they are 0.

    A count has a kind and a name. The kind is "out", "dropped" or "parts", of which `in` and `out` are made,
    or any other word for a count that stands beside them. What is not `shared` stays out of the journal.
    """

    def __init__(
        self, operation: str, label: str = "", shown: Iterable[tuple[str, str]] = (), *, shared: bool = True
    ) -> None:
        self.operation, self.label = operation, label
        self._folder = os.environ.get("FLAKEMILL_COUNTS", "") if shared else ""
        self._totals: dict[tuple[str, str], int] = {}
        self._pass: tuple[str, str] | None = None  # a serial number, and the key if it is known beforehand
        if self._folder:
            _recording.add(self)
        for kind, name in ("out", ""), *shown:
            self.add(kind, name, 0)

    @property
    def is_journalled(self) -> bool:
        return bool(self._folder)

    def summary(self) -> Counts:
        return summary(self.operation, [(*key, total) for key, total in self._totals.items()])

    def begin_pass(self, key: str = "") -> None:
        self._pass = (str(next(_serials)), key) if key else None

    def add(self, kind: str, name: str, count: int) -> None:
        """Count what has no origins. In a pass, it comes after `add_records`."""
        self._totals[kind, name] = self._totals.get((kind, name), 0) + count
        if self._folder:
            self._cell(kind, name)[1] += count

    def add_records(self, kind: str, name: str, batch: Batch, rows: list[int]) -> None:
        """Count the records that went one way, into a checksum that does not depend on their batches."""
        if not self._folder:
            self.add(kind, name, len(rows))
            return
        origins = list(map(batch.origins.__getitem__, rows))
        sources = {number: unpack(number << POSITION_BITS)[0] for number in _source_numbers(origins)}
        # A script's own records are never known again, so all such calls share their cells.
        self._pass = self._pass or ("" if unpack(origins[0])[0].file is None else str(next(_serials)), "")
        self.add(kind, name, len(origins))
        cell = self._cell(kind, name)
        if not all(source.in_store for source in sources.values()):
            cell[3] = 1
        if not self._pass[1]:
            shifts = {number: it.identity - (number << POSITION_BITS) for number, it in sources.items()}
            traces = [origin + shifts[origin >> POSITION_BITS] for origin in origins]
            total, checksum = divmod(cell[2], _HALF)
            cell[2] = (total + sum(traces)) % _HALF * _HALF + zlib.crc32(array("q", traces), checksum)

    def add_drops(self, reason: str, batch: Batch, rows: list[int], drops: Mapping[int, DropDetails]) -> None:
        """Count the rows, and enter them in the ledger."""
        self.add_records("dropped", reason, batch, rows)
        if self._folder:
            cell, enter = self._cell("dropped", reason)[0], self._journal().drop
            for row in rows:
                enter(cell, batch.origin(row), batch.id(row), *drops[row][1:])

    def _cell(self, kind: str, name: str) -> memoryview:
        return self._journal().cell((self.operation, self.label, *(self._pass or ("", "")), kind, name))

    def _journal(self) -> Journal:
        return _journals.get(self._folder) or _journals.setdefault(self._folder, Journal(self._folder))


def _source_numbers(origins: Sequence[int]) -> set[int]:
    ends = {min(origins) >> POSITION_BITS, max(origins) >> POSITION_BITS}
    return ends if len(ends) == 1 else {origin >> POSITION_BITS for origin in origins}


def _after_fork() -> None:
    """A child must not write to its parent's journal."""
    _journals.clear()
    for counts in _recording:
        counts.begin_pass()


os.register_at_fork(after_in_child=_after_fork)

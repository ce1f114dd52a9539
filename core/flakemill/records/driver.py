"""The one driver: it applies an operation's verdicts, counts them and writes the journal."""

import atexit
import os
import weakref
from collections import defaultdict
from collections.abc import Generator, Iterator
from operator import length_hint
from typing import Any

from flakemill.formats.batch import Batch
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.verdicts import Verdicts

# A batch and those of its rows that go on. Taking the next of them may run a script's function.
Passage = tuple[Batch, Iterator[int]]

_journalled: "weakref.WeakSet[Driver]" = weakref.WeakSet()


class Driver:
    """Counts a batch when it is through, and as far as it has been taken whenever anyone could look."""

    def __init__(self, verdicts: Generator[Verdicts, None, None], counts: OperationCounts) -> None:
        self.counts = counts
        self.schema: Any = None  # of the first Arrow table, for a result with no rows
        self.is_finished = False
        self._coming = verdicts
        self._verdicts: Verdicts | None = None
        self._passage: Passage | None = None
        self._kept: list[int] = []
        self._counted = 0  # of the kept rows
        self._pass_key = ""
        if counts.is_journalled:
            _journalled.add(self)

    def __del__(self) -> None:
        self.count_so_far()

    def passages(self, at_once: bool = False) -> Iterator[Passage]:
        """What is left. Whoever takes a passage takes all its rows before the next."""
        while self._passage or self._advance(at_once):
            assert self._passage is not None
            yield self._passage
            self.count_so_far(is_through=True)
            self._verdicts = self._passage = None

    def _advance(self, at_once: bool) -> bool:
        verdicts = next(self._coming, None)
        if verdicts is None:
            self.is_finished = True
            return False
        if verdicts.pass_key != self._pass_key:
            self._pass_key = verdicts.pass_key
            self.counts.begin_pass(verdicts.pass_key)
        if self.schema is None:
            self.schema = verdicts.batch.schema
        batch, rows, self._kept = verdicts.outcome(at_once)
        self._verdicts, self._passage, self._counted = verdicts, (batch, rows), 0
        return True

    def close(self) -> None:
        self.count_so_far()
        self._verdicts = self._passage = None
        self._coming.close()

    def count_so_far(self, is_through: bool = False) -> None:
        if self._verdicts is None or self._passage is None:
            return
        verdicts, taken = self._verdicts, len(self._kept) - length_hint(self._passage[1])
        first = self._kept[self._counted - 1] + 1 if self._counted else 0
        kept, self._counted = self._kept[self._counted : taken], taken
        if not kept and not is_through:
            return
        new = range(first, len(verdicts.batch) if is_through else kept[-1] + 1)
        parts, dropped = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for row in kept if verdicts.parts else ():
            parts[verdicts.parts[row]].append(row)
        for row in filter(new.__contains__, verdicts.drops):
            dropped[verdicts.drops[row][0]].append(row)
        if kept and not parts:
            self.counts.add_records("out", "", verdicts.batch, kept)
        for name, rows in parts.items():
            self.counts.add_records("parts", name, verdicts.batch, rows)
        for reason, rows in dropped.items():
            self.counts.add_drops(reason, verdicts.batch, rows, verdicts.drops)
        for row, kind, name, number in verdicts.side_counts:
            if row in new:
                self.counts.add(kind, name, number)


def _count_all() -> None:
    for driver in list(_journalled):
        driver.count_so_far()


atexit.register(_count_all)
os.register_at_fork(before=_count_all)  # or the child would count them too

"""What each operation took in, passed on and dropped.

One run of an operation is a pass. In a step, the counts of all passes add up by operation and label, by one
rule: passes with the same key did the same work, and count once. The key of reading is the file. That of any
other operation is a checksum of which records went which way.
"""

import hashlib
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from flakemill._files import StrPath
from flakemill.records.journal import CELL, Journal, journals_in, read_words
from flakemill.records.loops import Meter
from flakemill.records.rows import Source

Entry = dict[str, Any]

_journals: dict[str, Journal] = {}
_recording: "weakref.WeakSet[Tally]" = weakref.WeakSet()
_serials = count(1)


class Tally:
    """The counts of one call. `label` keeps the entries of different filters apart.

    A count's kind is "out", "dropped" or "parts", of which `in` and `out` are made, or any other word for a
    count that stands beside them.
    """

    def __init__(self, operation: str, label: str = "", *, shared: bool = True) -> None:
        self._operation, self._label = operation, label
        self._folder = os.environ.get("FLAKEMILL_COUNTS", "") if shared else ""
        self.recording = bool(self._folder)  # whether there is a ledger, and so any use in keeping origins
        self.schema: Any = None  # of the first table that a reader has opened, for a result with no rows
        self._meters: dict[tuple[str, str], Meter] = {}
        self._shown: set[tuple[str, str]] = set()
        self._pass: tuple[str, str] | None = None  # a serial number, and the key if it is known beforehand
        if self.recording:
            _recording.add(self)
        self.add("out", "", 0)

    def meter(self, kind: str = "out", name: str = "") -> Meter:
        if (kind, name) not in self._meters:
            self._meters[kind, name] = Meter(self, kind, name)
        return self._meters[kind, name]

    def add(self, kind: str = "out", name: str = "", count: int = 1) -> None:
        """Count something other than rows or, with 0, make a count appear. Call it after a row's meter."""
        self.meter(kind, name).total += count
        self._shown.add((kind, name))
        if self.recording:
            self._cell(self._pass or ("", ""), kind, name)[1] += count

    def begin(self, key: str = "") -> None:
        """Start another pass."""
        self._pass = (str(next(_serials)), key) if key else None
        for meter in self._meters.values():
            meter.is_bound = False

    def cell_for(self, meter: Meter, source: Source) -> memoryview:
        # A script's own records are never known again, so all such calls share their cells.
        self._pass = self._pass or ("" if source.file is None else str(next(_serials)), "")
        return self._cell(self._pass, meter.kind, meter.name)

    def entry(self) -> Entry:
        counts = [(*key, it.total) for key, it in self._meters.items() if it.total or key in self._shown]
        return _entry(self._operation, counts)

    def _cell(self, of_pass: tuple[str, str], kind: str, name: str) -> memoryview:
        return self.journal().cell((self._operation, self._label, *of_pass, kind, name))

    def journal(self) -> Journal:
        return _journals.get(self._folder) or _journals.setdefault(self._folder, Journal(self._folder))


def _after_fork() -> None:
    """A child must not write to its parent's journal."""
    _journals.clear()
    for tally in _recording:
        tally.begin()


os.register_at_fork(after_in_child=_after_fork)


@dataclass
class Pass:
    operation: str
    label: str
    key: str | None  # None if no other pass can have done the same
    counts: list[tuple[str, str, int]]  # the kind, a name in it, and the count
    # Where its drops are: a journal and the word of a cell in it, or a shard and a number in its ledger.
    places: list[tuple[str, int]] = field(default_factory=list)

    def size(self) -> int:
        return sum(count for kind, _, count in self.counts if kind in ("out", "dropped", "parts"))


def collect(folder: StrPath) -> list[Pass]:
    """The distinct passes of every process of a step.

    Other shards can share only what is in the store, so the passes over anything else are added up here.
    """
    passes, private = [], set()
    for journal in journals_in(Path(folder)):
        words = read_words(journal)
        cells: dict[tuple[str, ...], list[tuple[str, str, int, int, int, int]]] = {}
        for word, total, trace, is_private in CELL.iter_unpack(journal.read_bytes()):
            if word:
                *of_pass, kind, name = words[word]
                cells.setdefault(tuple(of_pass), []).append((kind, name, total, trace, is_private, word))
        for (operation, label, serial, key), own in cells.items():
            key = key or hashlib.sha256(ascii(sorted(cell[:4] for cell in own)).encode()).hexdigest()[:16]
            if any(cell[4] for cell in own):
                private.add(key)
            counts, places = sorted(cell[:3] for cell in own), [(str(journal), cell[5]) for cell in own]
            passes.append(Pass(operation, label, key if serial else None, counts, places))
    folded: dict[tuple[str, str, str | None], Pass] = {}
    for one in distinct(passes):
        identity = one.operation, one.label, None if one.key in private else one.key
        whole = folded.setdefault(identity, Pass(*identity, []))
        whole.counts = _summed([*whole.counts, *one.counts])
        whole.places += one.places
    return sorted(folded.values(), key=lambda one: (one.operation, one.label, one.counts, one.key or ""))


def distinct(passes: Iterable[Pass]) -> list[Pass]:
    """Of the passes with one key, the one that got furthest."""
    found: dict[object, Pass] = {}
    for one in sorted(passes, key=lambda one: (-one.size(), one.counts)):
        found.setdefault((one.operation, one.label, one.key or id(one)), one)
    return list(found.values())


def merge(passes: Iterable[Pass]) -> list[Entry]:
    """The entries of a manifest's `cleaning`."""
    counts: dict[tuple[str, str], list[tuple[str, str, int]]] = {}
    for one in distinct(passes):
        counts.setdefault((one.operation, one.label), []).extend(one.counts)
    return sorted((_entry(key[0], counts[key]) for key in sorted(counts)), key=_position)


def _summed(counts: Iterable[tuple[str, str, int]]) -> list[tuple[str, str, int]]:
    totals: dict[tuple[str, str], int] = {}
    for kind, name, number in counts:
        totals[kind, name] = totals.get((kind, name), 0) + number
    return sorted((*key, total) for key, total in totals.items())


def _entry(operation: str, counts: Iterable[tuple[str, str, int]]) -> Entry:
    entry: Entry = {"operation": operation, "in": 0, "out": 0, "dropped": {}}
    for kind, name, number in _summed(counts):
        entry["in"] += number if kind in ("out", "parts", "dropped") else 0
        entry["out"] += number if kind in ("out", "parts") else 0
        if kind != "out":
            entry.setdefault(kind, {})[name] = number
    return entry


def _position(entry: Entry) -> tuple[bool, bool, int, int]:
    # The order of the calls can depend on timing. In a chain of filters, the largest first is that order.
    return (
        entry["operation"] != "read_records",
        entry["operation"] == "write_records",
        -entry["in"],
        -entry["out"],
    )

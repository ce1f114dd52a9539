"""Adding up the counts of a step's processes and shards.

One run of an operation is a pass. The counts of all passes add up by operation and label, by one rule: passes
with the same key did the same work, and count once. The key of reading is the file. That of any other
operation is a checksum of which records went which way.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flakemill._files import StrPath
from flakemill.records.accounts.journal import CELL, journals_in, read_words

Counts = dict[str, Any]

# For records that others are only compared with: in place of an operation, and as their reader's label.
AGAINST = "against"
# In place of an operation, for a shard that was asked for a split which it lacks. The label names that.
ABSENT = "absent"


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


def merge(passes: Iterable[Pass]) -> list[Counts]:
    """The entries of a manifest's `cleaning`."""
    counts: dict[tuple[str, str], list[tuple[str, str, int]]] = {}
    for one in distinct(passes):
        counts.setdefault((one.operation, one.label), []).extend(one.counts)
    entries = {key: summary(key[0], counts[key]) for key in sorted(counts) if key[0] not in (AGAINST, ABSENT)}
    # The reader of a list or a test set is no stage of the data. It stays for what it dropped or guessed.
    aside = entries.get(("read_records", AGAINST))
    if aside and aside["in"] == aside["out"] and "encodings" not in aside:
        del entries["read_records", AGAINST]
    return sorted(entries.values(), key=_position)


def rows_to_write(passes: Iterable[Pass]) -> int:
    """How many records were read and not dropped. If a step writes fewer, its script has lost the rest."""
    rows = 0
    for one in distinct(passes):
        counts = summary(one.operation, one.counts)
        if one.operation == "mix":  # which leaves records over, or repeats them, by design
            return 0
        if one.operation == "read_records":
            rows += counts["out"]
        else:
            rows -= counts["in"] if one.operation == AGAINST else sum(counts["dropped"].values())
    return max(rows, 0)


def _summed(counts: Iterable[tuple[str, str, int]]) -> list[tuple[str, str, int]]:
    totals: dict[tuple[str, str], int] = {}
    for kind, name, number in counts:
        totals[kind, name] = totals.get((kind, name), 0) + number
    return sorted((*key, total) for key, total in totals.items())


def summary(operation: str, counts: Iterable[tuple[str, str, int]]) -> Counts:
    """As a stream's `counts` and a manifest's `cleaning` have them."""
    entry: Counts = {"operation": operation, "in": 0, "out": 0, "dropped": {}}
    for kind, name, number in _summed(counts):
        entry["in"] += number if kind in ("out", "parts", "dropped") else 0
        entry["out"] += number if kind in ("out", "parts") else 0
        if kind != "out":
            entry.setdefault(kind, {})[name] = number
    return entry


def _position(entry: Counts) -> tuple[bool, bool, int, int]:
    # The order of the calls can depend on timing. In a chain of filters, the largest first is that order.
    return (
        entry["operation"] != "read_records",
        entry["operation"] == "write_records",
        -entry["in"],
        -entry["out"],
    )

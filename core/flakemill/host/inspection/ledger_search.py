"""Asking the ledgers of a pipeline about a few records."""

from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flakemill.formats.arrow_types.buffers import to_numpy
from flakemill.formats.arrow_types.to_python import python_values, take
from flakemill.formats.names import Options
from flakemill.host.inspection.dropped import Dropped, reading_options
from flakemill.host.inspection.step_inputs import BuiltStep
from flakemill.records.accounts import ledger


class Ledgers:
    def __init__(self, steps: dict[str, BuiltStep]) -> None:
        self._steps = steps
        self._path = cache(self._path_of)
        # A ledger alone tells how a script read a file, and only if it dropped some of it.
        self.options: dict[Path | None, Options] = {}
        for name, step in steps.items():
            for table in ledger.tables_of(step.folder):
                if table["options"].null_count < len(table):
                    columns = (python_values(table[column]) for column in ("file", "shard", "options"))
                    for file, shard, written in dict.fromkeys(zip(*columns, strict=True)):
                        if written:
                            self.options[self._path(name, file, shard)] = reading_options(file, written)

    def _path_of(self, name: str, file: str | None, shard: str | None) -> Path | None:
        path = self._steps[name].file(file, shard) if file else None
        return path.resolve() if path else None

    def among(
        self, ids: Collection[str], places: Collection[tuple[Path | None, int]]
    ) -> Iterator[tuple[str, tuple[Path | None, int], str | None, dict[str, Any]]]:
        """The drops of the records with these ids or at these places: the step, the place, the id and why."""
        positions = np.array([position for _, position in places], np.int64)
        for name, step in self._steps.items():
            found = []
            for table in ledger.tables_of(step.folder):
                rows = set(np.flatnonzero(np.isin(to_numpy(table["position"]), positions)).tolist())
                if table["id"].null_count < len(table):
                    rows.update(row for row, id in enumerate(python_values(table["id"])) if id in ids)
                for drop in ledger.drops_in(take(table, sorted(rows))) if rows else ():
                    place = self._path(name, drop.origin.file, drop.shard), drop.origin.position
                    if place in places or drop.origin.id in ids:
                        found.append((place, drop))
            others = Dropped(self._steps, [], {}).look_up(name, [(it.shard, it.other) for _, it in found])
            for place, drop in found:
                why = {"operation": drop.operation, "reason": drop.reason, "value": drop.value}
                other = drop.other and others[drop.shard, drop.other]
                yield name, place, drop.origin.id, why | {"shard": drop.shard, "other": other}

"""The records that a pipeline dropped: its ledgers' entries, with each text looked up in the source."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from flakemill.errors import FlakemillError, FormatError, InvalidValueError
from flakemill.formats.json_documents import is_document
from flakemill.formats.names import Options, format_of
from flakemill.formats.origins import Origin
from flakemill.formats.readers import unit_of
from flakemill.formats.text import TextFile
from flakemill.host.inspection.step_inputs import BuiltStep, steps_to
from flakemill.records.accounts import ledger
from flakemill.records.reading import read_file
from flakemill.results.history import steps_in_order

_AT_ONCE = 4096


@dataclass
class Group:
    """What one operation of one step dropped for one reason."""

    step: str
    operation: str
    reason: str
    count: int = 0
    shown: int = 0


@dataclass
class Dropped:
    steps: dict[str, BuiltStep]
    groups: list[Group]
    unaccounted: dict[str, int]  # by step, the records that its script's own code left out
    notes: dict[str, None] = field(default_factory=dict)  # grows while records are looked up

    @classmethod
    def find(cls, last: BuiltStep, reason: str | None, limit: int | None) -> "Dropped":
        groups: dict[tuple[str, str, str], Group] = {}
        unaccounted = {}
        for dataset, step in steps_in_order(last.manifest).items():
            if reason is None and (lost := step.unaccounted_rows):
                unaccounted[dataset] = lost
            for entry in step.cleaning:
                for name, count in entry["dropped"].items():
                    key = dataset, entry["operation"], name
                    groups.setdefault(key, Group(*key)).count += count
        reasons = sorted({group.reason for group in groups.values()})
        if reason is not None and reason not in reasons:
            known = (
                f"The reasons are: {', '.join(map(repr, reasons))}." if reasons else "Nothing was dropped."
            )
            raise InvalidValueError(f"--reason: no record was dropped as {reason!r}. {known}")
        wanted = [it for it in groups.values() if it.count and reason in (None, it.reason)]
        found = cls(steps_to(last), wanted, unaccounted)
        _share_out([group for group in found.groups if found._has_ledger(group.step)], limit)
        return found

    def _has_ledger(self, name: str) -> bool:
        if name not in self.steps:
            problem = f"its result is not at hand. Run `flakemill build {name}`, and give this command a name"
        elif self.steps[name].manifest.is_shared:
            problem = "a copy or an export has no ledger. Give this command a name, in the dataset's project"
        elif not self.steps[name].manifest.ledger:
            problem = "it was built by a flakemill that kept no ledger. Update flakemill in the flake"
        elif not (self.steps[name].folder / ledger.NAME).is_file():
            raise FormatError(
                f"{self.steps[name].folder} lacks its {ledger.NAME}. Copy the whole folder again."
            )
        else:
            return True
        self.notes[f"What {name} dropped cannot be listed, as {problem}."] = None
        return False

    def records(self, group: Group) -> Iterator[dict[str, Any]]:
        if not group.shown:
            return
        step = self.steps[group.step]
        entries = (
            it for it in ledger.read_ledger(step.folder, group.reason) if it.operation == group.operation
        )
        wanted = islice(entries, group.shown)
        while drops := list(islice(wanted, _AT_ONCE)):
            found = self.look_up(group.step, [(it.shard, at) for it in drops for at in (it.origin, it.other)])
            for drop in drops:
                yield {
                    "step": group.step,
                    "shard": drop.shard,
                    "operation": drop.operation,
                    "reason": drop.reason,
                    "value": drop.value,
                    **found[drop.shard, drop.origin],
                    "other": drop.other and found[drop.shard, drop.other],
                }

    def look_up(
        self, name: str, wanted: Sequence[tuple[str | None, Origin | None]]
    ) -> dict[tuple[str | None, Origin], dict[str, Any]]:
        """The records that a step's ledger names, each by its shard and origin."""
        by_file: dict[tuple[str | None, str | None, str | None], set[Origin]] = {}
        for shard, origin in wanted:
            if origin:
                by_file.setdefault((shard, origin.file, origin.options), set()).add(origin)
        found = {}
        for (shard, file, options), origins in by_file.items():
            unit, contents = "record", dict[int, dict[str, Any]]()
            if file and (path := self.steps[name].file(file, shard)):
                unit, contents = _read(path, reading_options(file, options), {it.position for it in origins})
            elif file:
                unit = unit_of(format_of(file))
                self.notes[
                    f"The files that {name} read are not at hand, so its records have no text. Run "
                    f"`flakemill build {name}` in its project, and give this command a name."
                ] = None
            for origin in origins:
                place = {
                    "file": file and re.sub("^(dataset|source)/", "", file),
                    "line": origin.position,
                    "unit": unit,
                }
                content = contents.get(origin.position, {})
                found[shard, origin] = place | {"id": origin.id, "record": None} | content
        return found


def _share_out(groups: list[Group], limit: int | None) -> None:
    """Evenly, so that a rare reason is not hidden behind a common one."""
    left = sum(group.count for group in groups) if limit is None else limit
    for place, group in enumerate(sorted(groups, key=lambda group: group.count)):
        group.shown = min(group.count, -(-left // (len(groups) - place)))
        left -= group.shown


def reading_options(file: str, written: str | None) -> Options:
    """In the store, a file may have another name than the one that told its format."""
    given = json.loads(written or "{}")
    format = format_of(file)
    options = Options(**{"format": "csv" if format == "text" and "delimiter" in given else format} | given)
    return replace(options, columns=options.columns and tuple(options.columns), skipped=lambda *_: None)


def _read(path: Path, options: Options, positions: set[int]) -> tuple[str, dict[int, dict[str, Any]]]:
    """What the positions count, and what is there: a record, or the line that could not be read as one."""
    found: dict[int, dict[str, Any]] = {}
    last = max(positions)
    # The step may have stopped before damage further on.
    with suppress(FlakemillError):
        for position, record in read_file(path, options, after=min(positions) - 1):
            if position in positions:
                found[position] = {"record": record}
            if position >= last:
                break
    if (unit := unit_of(options.format)) != "line":
        return unit, found
    file = TextFile(path, options.encoding)
    if options.format in ("json", "jsonl") and is_document(file, options):
        return "item", found
    if bad := positions - found.keys():
        for number, line in enumerate(islice(file.lines(), max(bad)), 1):
            if number in bad:
                found[number] = {"unreadable": line.rstrip(b"\r\n").decode(errors="backslashreplace")}
    return "line", found

"""The counts and the ledger of a result, from a step's journals or from its shards."""

import os
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from flakemill.records.accounts import ledger
from flakemill.records.accounts.passes import Pass, collect, distinct, merge, rows_to_write
from flakemill.results.manifest import FileEntry, Manifest


def of_step(
    journals: Path, out: Path, roots: Mapping[str, str], lasting: Collection[Path], *, is_shard: bool
) -> dict[str, Any]:
    """Write the ledger, and return the manifest's part.

    `roots` has a name for each folder that the step reads, with "work" last. A file there has a name only if
    it is one of the `lasting`, as the name of a temporary file may differ from run to run.
    """

    @cache
    def name_of(file: str) -> str | None:
        path = Path(file)
        if not path.is_absolute():
            return file
        for inner in path, path.resolve():
            for name, folder in roots.items():
                for outer in Path(folder), Path(folder).resolve():
                    if inner.is_relative_to(outer) and (
                        name != "work" or inner.relative_to(outer) in lasting
                    ):
                        return os.fsencode(name / inner.relative_to(outer)).decode(errors="backslashreplace")
        return None

    passes = collect(journals)
    part: dict[str, Any] = {"cleaning": merge(passes), "rows_to_write": rows_to_write(passes)}
    if _has_drops(passes):
        from flakemill.records.accounts.journal_drops import drops_of

        part |= _write(out, drops_of(passes, name_of, numbered=is_shard))
    if is_shard:
        part["passes"] = [[one.operation, one.label, one.key, one.counts] for one in passes]
    return part


def of_shards(shards: Mapping[str, str], manifests: Mapping[str, Manifest], out: Path) -> dict[str, Any]:
    passes = distinct(
        Pass(operation, label, key, list(map(tuple, own)), [(shard, number)])
        for shard, manifest in manifests.items()
        for number, (operation, label, key, own) in enumerate(manifest.passes)
    )
    part: dict[str, Any] = {"cleaning": merge(passes), "rows_to_write": rows_to_write(passes)}
    if _has_drops(passes):
        counted: dict[str, tuple[Path, list[int]]] = {shard: (Path(shards[shard]), []) for shard in manifests}
        for one in passes:
            for shard, number in one.places:
                counted[shard][1].append(number)
        part |= _write(out, ledger.gathered(counted))
    return part


def _has_drops(passes: Iterable[Pass]) -> bool:
    return any(kind == "dropped" and count for one in passes for kind, _, count in one.counts)


def _write(out: Path, tables: Iterable[Any]) -> dict[str, Any]:
    out.mkdir(exist_ok=True)
    rows = ledger.write_ledger(out, tables)
    return {"ledger": {ledger.NAME: FileEntry.of(out / ledger.NAME, rows=rows)}}

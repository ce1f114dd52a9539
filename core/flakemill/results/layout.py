"""Which of a result's files form which table, by the rule in formats/tables.py."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flakemill.formats.names import data_names
from flakemill.formats.splits import USUAL_SPLITS, series_of
from flakemill.formats.tables import Table, find_tables, inherit, join_tables
from flakemill.results.checked import followed
from flakemill.results.manifest import Manifest, total_counts
from flakemill.results.pickles import SUFFIXES

_SHARD = re.compile(r"shards/([^/]+)/")


def with_tables(manifest: Manifest, folder: Path, source: Sequence[Table] = ()) -> Manifest:
    """With `tables`, `tokens` and `pickles`. What is made of one table of `source` belongs to it."""
    files = manifest.files
    counted = [name for name, entry in files.items() if entry.rows is not None]

    def tables(names: Iterable[str], card: str | None = None) -> list[Table]:
        found = inherit(find_tables(names, card), source)
        rows = ((table, [files[name].rows for name in table.files]) for table in found)
        return [replace(it, rows=None if None in each else sum(filter(None, each))) for it, each in rows]

    readme = followed(folder / "README.md")
    return replace(
        manifest,
        tables=tables(data_names(files), readme.read_text("utf-8", "replace") if readme.is_file() else None),
        tokens=tables(name for name in counted if name.endswith(".bin")),
        pickles=tables(name for name in counted if name.endswith(SUFFIXES)),
    )


def contents_of_shards(shards: Mapping[str, Manifest]) -> dict[str, Any]:
    """The fields of a manifest that say what a result holds, if it is these shards in this order."""
    parts = {f"shards/{shard}/": manifest for shard, manifest in shards.items()}
    files = {prefix + name: entry for prefix, it in parts.items() for name, entry in it.files.items()}
    tables = {
        kind: join_tables({prefix: getattr(part, kind) or [] for prefix, part in parts.items()})
        for kind in ("tables", "tokens", "pickles")
    }
    return {"shards": list(shards), "files": files, "counts": total_counts(files.values()), **tables}


def shard_of(name: str) -> str | None:
    return match[1] if (match := _SHARD.match(name)) else None


def by_series(names: Iterable[str]) -> dict[str, list[str]]:
    """Sets apart files such as clean.jsonl and rejected.jsonl, whose names differ in more than a number.

    Shards that each name their one output after their input, as books.jsonl and web.jsonl, make one series.
    """
    names = list(names)
    series: dict[str, list[str]] = {}
    in_shard: dict[str | None, set[str]] = {}
    for name in names:
        series.setdefault(key := series_of(name), []).append(name)
        in_shard.setdefault(shard_of(name), set()).add(key)
    if len(series) > 1 and all(len(keys) == 1 for keys in in_shard.values()):
        return {"": names}
    return series


def hub_split_names(tables: Sequence[Table]) -> list[str]:
    """What `datasets` is to call each. Files that tell no split are for training only if none tells one."""
    written = {table.split for table in tables}

    def name(split: str | None) -> str:
        if split is None:
            return "other" if len(written) > 1 else "train"
        usual = USUAL_SPLITS.get(split, split)
        is_free = [USUAL_SPLITS.get(other or "", other) for other in written].count(usual) == 1
        return re.sub(r"\W", "_", "all_data" if split == "all" else usual if is_free else split)

    return [name(table.split) for table in tables]

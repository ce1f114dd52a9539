"""Making the files of a step's shards agree on one schema, as readers take the first for all."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from flakemill._files import partial_beside
from flakemill.artifacts.manifest import entry_of
from flakemill.builder import log, shard_features
from flakemill.records.arrow_types.casting import Misfit
from flakemill.records.arrow_types.schemas import common_schema, lost_features
from flakemill.records.formats.names import format_of
from flakemill.records.formats.parquet_rows import write_tables


def agree(out: Path, files: dict[str, dict[str, Any]], owner: str) -> None:
    """Mend the gathered result `out` and its `files`, or warn of the field on which the shards disagree."""
    # A file that could not be counted is not what its name says.
    tables = [name for name, it in files.items() if "rows" in it and Path(name).suffix in (".parquet", ".pq")]
    lines = [name for name, it in files.items() if it.get("rows") and format_of(name) == "jsonl"]
    _widen_parquet(out, {name: files[name] for name in tables}, owner)
    schemas = shard_features.sampled_schemas(out, lines) if len(lines) > 1 else {}
    for names in (groups := _fellows(schemas)):
        try:
            card = shard_features.card([schemas[name] for name in names])
        except Misfit as misfit:
            _warn(owner, names[0], misfit, "Give it one type.")
            continue
        if card and len(groups) == 1 and not tables:  # one card speaks for the whole folder
            (out / shard_features.NAME).write_text(card, encoding="utf-8")
            files[shard_features.NAME] = entry_of(out / shard_features.NAME)


def _warn(owner: str, name: str, misfit: Misfit, advice: str) -> None:
    log.say(
        f"warning: {owner}: the shards disagree on the field {misfit.path!r} of `{name.split('/', 2)[2]}`: "
        f"{misfit.problem}. A reader that wants one schema, such as `datasets`, will fail or misread it. "
        f"{advice}"
    )


def _widen_parquet(out: Path, files: dict[str, dict[str, Any]], owner: str) -> None:
    """Put a copy in place of each link whose schema is narrower than its fellows'."""
    schemas = {name: pq.read_schema(out / name) for name in files}
    for names in _fellows(schemas):
        copies: dict[str, Path] = {}
        try:
            common = common_schema(schemas[name] for name in names)
            for field in lost_features((schemas[name] for name in names), common):
                raise Misfit(field, "its feature, such as the names of its labels, differs")
            for name in names:
                if not schemas[name].equals(common):
                    copies[name] = partial_beside(out / name)
                    _convert(out / name, copies[name], common)
        except Misfit as misfit:
            _warn(owner, names[0], misfit, "Give write_records a schema=.")
            for copy in copies.values():
                copy.unlink()
            continue
        for name, copy in copies.items():
            copy.replace(out / name)
            files[name] |= entry_of(out / name)


def _fellows(schemas: dict[str, Any]) -> list[list[str]]:
    """Files belong together if they have the same columns, or the same name but for its numbers."""
    groups: list[tuple[set[object], list[str]]] = []
    for name, schema in schemas.items():
        _, shard, inner = name.split("/", 2)
        marks: set[object] = {re.sub(r"\d+", "", inner.replace(shard, "")), frozenset(schema.names) or name}
        joined = [group for group in groups if group[0] & marks]
        groups = [group for group in groups if not group[0] & marks]
        groups.append((marks.union(*(it[0] for it in joined)), [*chain(*(it[1] for it in joined)), name]))
    return [sorted(names) for _, names in groups]


def _convert(source: Path, target: Path, schema: pa.Schema) -> None:
    with pq.ParquetFile(source, page_checksum_verification=True) as parquet, target.open("xb") as file:
        write_tables(file, schema, parquet.iter_batches(1024, use_threads=False))

"""Making the files of a step's shards agree on one schema, as readers take the first for all."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from flakemill._files import partial_beside
from flakemill.builder import shard_features
from flakemill.formats.arrow_types.casting import Misfit
from flakemill.formats.arrow_types.schemas import common_schema, lost_features
from flakemill.formats.names import format_of
from flakemill.formats.parquet_rows import write_tables
from flakemill.results.manifest import entry_of


def agree(out: Path, files: dict[str, dict[str, Any]]) -> list[str]:
    """Mend the gathered result `out` and its `files`. Returns a warning for each field that cannot be."""
    # A file that could not be counted is not what its name says.
    tables = [name for name, it in files.items() if "rows" in it and Path(name).suffix in (".parquet", ".pq")]
    warnings = list(_widen_parquet(out, {name: files[name] for name in tables}))
    filled = {name: format_of(name) for name, it in files.items() if it.get("rows")}
    # Beside other data, a CSV file is more likely a report.
    formats = ("jsonl",) if tables or "jsonl" in filled.values() else ("csv", "tsv")
    texts = [name for name, format in filled.items() if format in formats]
    schemas, misfits = shard_features.sampled_schemas(out, texts) if len(texts) > 1 else ({}, {})
    warnings += [_warning(name, misfit, "Give it one type.") for name, misfit in list(misfits.items())[:1]]
    for names in (groups := _fellows(schemas)):
        try:
            card = shard_features.card([schemas[name] for name in names], has_header="csv" in formats)
        except Misfit as misfit:
            warnings.append(_warning(names[0], misfit, "Give it one type."))
            continue
        if card and len(groups) == 1 and not tables:  # one card speaks for the whole folder
            (out / shard_features.NAME).write_text(card, encoding="utf-8")
            files[shard_features.NAME] = entry_of(out / shard_features.NAME)
    return warnings


def _warning(name: str, misfit: Misfit, advice: str) -> str:
    return (
        f"The shards disagree on the field {misfit.path!r} of `{name.split('/', 2)[2]}`: {misfit.problem}. "
        f"A reader that wants one schema, such as `datasets`, will fail or misread it. {advice}"
    )


def _widen_parquet(out: Path, files: dict[str, dict[str, Any]]) -> Iterator[str]:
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
            yield _warning(names[0], misfit, "Give write_records a schema=.")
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

"""What `shuffle` and `group` share: whole records go through the exchange, and become new shards."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from flakemill.builder.attributes import Attributes
from flakemill.builder.shard_schemas import schemas_in
from flakemill.corpus import exchange
from flakemill.corpus.exchange import KEY, TIE, Keys, Rows
from flakemill.corpus.source_shards import batches_in, shards_of, table_names
from flakemill.corpus.survey import TableLayout, read_layout
from flakemill.errors import InvalidTypeError
from flakemill.formats.arrow_types.buffers import plain_array
from flakemill.formats.arrow_types.casting import TypeConflictError
from flakemill.formats.arrow_types.schemas import conform_table
from flakemill.formats.batch import Batch
from flakemill.formats.json_writer import spelt
from flakemill.formats.parquet_rows import write_tables
from flakemill.formats.tables import Table
from flakemill.records.accounts.passes import summary
from flakemill.results.manifest import FileEntry, Manifest, Toolchain, total_counts

# Both parts of the keys of a batch, given its table and how many of that table's records come before it.
KeysOf = Callable[[Batch, TableLayout, int], tuple[Keys, Keys | int]]


def send_records(phase: Attributes, keys_of: KeysOf) -> None:
    shards, layout = shards_of(phase), {table.name: table for table in read_layout(phase)}

    def rows(table: TableLayout) -> Iterator[Rows]:
        schema = table.schema()
        for shard in shards:
            start = table.starts.get(shard.number, 0)
            with shard.in_errors():
                for batch in batches_in(shard.files_of(table.name)):
                    content = _as_lines(batch) if schema is None else _with_schema(batch, schema)
                    typed = batch if schema is None else Batch(batch.origins, content)
                    yield exchange.with_keys(content, *keys_of(typed, table, start))
                    start += len(batch)

    for name in table_names(shards):
        exchange.send(phase, rows(layout[name]), name.channel)


def _as_lines(batch: Batch) -> Any:
    return pa.RecordBatch.from_arrays(
        [plain_array([spelt(it) + b"\n" for it in batch.records()], bytes)], ["line"]
    )


def _with_schema(batch: Batch, schema: Any) -> Any:
    try:
        return conform_table(batch.table(), schema)
    except TypeConflictError as conflict:
        if len(batch) > 1:  # to find the record
            for half in range(len(batch) // 2), range(len(batch) // 2, len(batch)):
                _with_schema(batch.take(half), schema)
        raise InvalidTypeError(
            f"{batch.place(0)}: {conflict}. Give it one type in a step before this."
        ) from None


def write_shards(phase: Attributes) -> None:
    """Every shard has a file for each table, even if it gets none of its records."""
    folders = [Path(phase["outputs"][id]) for id in phase["ids"]]
    units = range(phase["first"], phase["first"] + len(folders))
    tables: list[list[Table]] = [[] for _ in folders]
    for table in read_layout(phase):
        config, split = (part and re.sub(r"[^\w.-]|^\.", "_", part) for part in table.name)
        name = str(Path(config or "", (split or "data") + (".parquet" if table.stored_schema else ".jsonl")))
        received = exchange.by_range(exchange.receive(phase, table.name.channel), units, phase["count"])
        counts = {at: _write(folders[at] / name, table, batches) for at, batches in received}
        for at, folder in enumerate(folders):
            rows = counts.get(at) or _write(folder / name, table, [])
            tables[at].append(Table((name,), table.name.split, table.name.config, table.is_default, rows))
    for folder, own in zip(folders, tables, strict=True):
        _write_manifest(phase["spec"], folder, own)


def _write_manifest(spec: Attributes, folder: Path, tables: list[Table]) -> None:
    files = {it.files[0]: FileEntry.of(folder / it.files[0], rows=it.rows or 0) for it in tables}
    counts, operation = total_counts(files.values()), spec["option"].rpartition(".")[2]
    moved = [("out", "", counts["rows"])]
    manifest = Manifest(
        name=spec["owner"],
        flakemill=spec["version"],
        **{key: spec[key] for key in ("commands", "drop", "env", "sandboxed")},
        toolchain=Toolchain(**spec["toolchain"]),
        files=files,
        counts=counts,
        tables=tables,
        tokens=[],
        pickles=[],
        cleaning=[summary(operation, moved)],
        passes=[[operation, "", None, moved]],
    )
    replace(manifest, schemas=schemas_in(folder, manifest)).write(folder)


def _write(path: Path, table: TableLayout, batches: Iterable[Rows]) -> int:
    count, schema = 0, table.schema()

    def contents() -> Iterator[Any]:
        nonlocal count
        for rows in batches:
            count += len(rows)
            yield rows.drop_columns([KEY, TIE])

    path.parent.mkdir(exist_ok=True)
    with path.open("xb") as file:
        if schema is not None:
            write_tables(file, schema, contents())
        for lines in (rows.column(0) for rows in contents()) if schema is None else ():
            offsets = np.frombuffer(lines.buffers()[1], np.int32)
            file.write(lines.buffers()[2][offsets[lines.offset] : offsets[lines.offset + len(lines)]])
    return count

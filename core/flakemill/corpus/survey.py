"""What `shuffle` and `group` must know before they move a record: each table's size and its one schema."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from flakemill.builder.attributes import Attributes
from flakemill.corpus.source_shards import SourceShard, TableName, is_plain, shards_of
from flakemill.errors import BuildError
from flakemill.formats.arrow_types.casting import TypeConflictError
from flakemill.formats.arrow_types.features import features_of, label_conflict
from flakemill.formats.arrow_types.schemas import common_schema, storable
from flakemill.formats.batch import Batch
from flakemill.formats.names import format_of
from flakemill.formats.partitions import DataFile
from flakemill.records.reading import read_found
from flakemill.records.stream import batches_of, passages_of, schema_of
from flakemill.results.measure import measure

_NAME = "survey.json"


class _File(msgspec.Struct):
    shard: int
    table: TableName
    is_default: bool
    is_plain: bool
    start: str  # where its first record is, for a message
    rows: int = 0
    schema: bytes = b""
    examples: dict[str, str] = {}  # where a plain file first has a value for each field
    conflict: str = ""  # why no schema holds its own records


class TableLayout(msgspec.Struct):
    name: TableName
    is_default: bool
    rows: int
    starts: dict[int, int]  # by shard, how many records come before its own
    stored_schema: bytes  # empty for records that stay JSON

    def schema(self) -> Any:
        return _parsed(self.stored_schema) if self.stored_schema else None


def read_layout(phase: Attributes) -> list[TableLayout]:
    return msgspec.json.decode(Path(phase["layout"], _NAME).read_bytes(), type=list[TableLayout])


def look(phase: Attributes) -> None:
    files = []
    for shard in shards_of(phase):
        for table in shard.table_names():
            with shard.in_errors():
                files += [_survey(shard, file) for file in shard.files_of(table)]
    Path(phase["outputs"]["out"], _NAME).write_bytes(msgspec.json.encode(files))


def _survey(shard: SourceShard, file: DataFile) -> _File:
    found = _File(shard.number, TableName.of(file), file.config in shard.default_configs, is_plain(file), "")
    records, schema = read_found([file]), pa.schema([])
    if format_of(file.path) == "parquet" and (rows := measure(file.path).get("rows")) is not None:
        next(passages_of(records))  # the first has the schema and no rows
        found.rows, found.start = rows, shard.named(f"{file.path}, row 1")
    else:
        for batch in batches_of(records):
            found.start = found.start or shard.named(batch.place(0))
            found.rows += len(batch)
            if batch.schema is None and not found.conflict:
                schema = _widened(schema, batch, found, shard)
    stated = schema_of(records)
    found.schema = (schema if stated is None else stated).serialize().to_pybytes()
    return found


def _widened(schema: Any, batch: Batch, found: _File, shard: SourceShard) -> Any:
    try:
        schema = common_schema([schema, batch.table().schema])
    except TypeConflictError as conflict:
        if len(batch) == 1:
            found.conflict = shard.named(f"{batch.place(0)}: {conflict}")
        for half in range(len(batch) // 2), range(len(batch) // 2, len(batch)):  # to find the record
            schema = schema if found.conflict else _widened(schema, batch.take(half), found, shard)
        return schema
    for name in {field.name for field in schema if field.type != pa.null()} - found.examples.keys():
        row = next((row for row, it in enumerate(batch.records()) if it.get(name) is not None), 0)
        found.examples[name] = shard.named(batch.place(row))
    found.examples = dict(sorted(found.examples.items()))
    return schema


def combine(phase: Attributes) -> None:
    tables: dict[TableName, list[_File]] = {}
    for survey in phase["surveys"]:
        for file in msgspec.json.decode(Path(survey, _NAME).read_bytes(), type=list[_File]):
            tables.setdefault(file.table, []).append(file)
    if not tables:
        raise BuildError("its source holds no files of records, such as JSON Lines or Parquet.")
    layout = []
    for name, files in tables.items():
        starts: dict[int, int] = {}
        rows = 0
        for file in files:
            starts.setdefault(file.shard, rows)
            rows += file.rows
        schema = _one_schema([file for file in files if file.rows] or files[:1])
        layout.append(TableLayout(name, files[0].is_default, rows, starts, schema))
    Path(phase["outputs"]["out"], _NAME).write_bytes(msgspec.json.encode(layout))


def _one_schema(files: Sequence[_File]) -> bytes:
    """JSON may hold anything in a field. But files that each keep to one type have to agree on it."""
    stays_json = all(file.is_plain for file in files)
    advice = "Give the field one type in a step before this."
    for file in files:
        if file.conflict and not stays_json:
            raise BuildError(f"{file.conflict}. {advice}")
    firsts = {file.schema: file for file in reversed(files) if not file.conflict}
    common = None
    labels: dict[str, list[object]] = {}
    for stored in dict.fromkeys(file.schema for file in files if not file.conflict):
        file, schema = firsts[stored], _parsed(stored)
        try:
            common = schema if common is None else common_schema([common, schema])
            for field, feature in features_of(schema).items():
                labels.setdefault(field, []).append(feature)
                if problem := label_conflict(labels[field]):
                    raise TypeConflictError(field, problem)
        except TypeConflictError as conflict:
            place = file.examples.get(conflict.path.partition(".")[0], file.start)
            raise BuildError(
                f"{place}: the field {conflict.path!r} conflicts with the records before it, as "
                f"{conflict.problem}. {advice}"
            ) from None
    return b"" if stays_json else bytes(storable(common).serialize())


def _parsed(stored: bytes) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(stored))

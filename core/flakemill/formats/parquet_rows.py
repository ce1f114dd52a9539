"""Writing Parquet, with bytes that depend on the records and their types and not on how they came."""

from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.casting import Misfit, as_list, family
from flakemill.formats.arrow_types.declared import declared, encoded
from flakemill.formats.arrow_types.schemas import common_schema, conform_table, lost_features, storable
from flakemill.formats.names import warn
from flakemill.records.batching import Batch, batches, first_non_record
from flakemill.records.columns import rows_of_chunk, table_of
from flakemill.records.rows import Row
from flakemill.records.spool import Spool
from flakemill.records.stream import has_spans, non_record_error, rows_of, schema_of, spans_of

_ROW_GROUP_BYTES = 1 << 25


def write_rows(file: BinaryIO, path: Path, records: Any, schema: Any) -> int:
    tables = _Tables(path, records, schema)
    try:
        if tables.schema is not None:
            write_tables(file, tables.schema, tables)
            return tables.count
        with Spool(path.parent) as spool:
            common = _write_undeclared(file, path, tables, spool)
        if common is None:
            common = storable(schema_of(records) or pa.schema([]))
            write_tables(file, common, [])
    except Misfit as misfit:
        advice = (
            "Convert it, pass schema=, or write .jsonl" if schema is None else "Convert it, or change schema="
        )
        raise InvalidTypeError(f"{path}: {tables.place}{misfit}. {advice}.") from None
    for name in lost_features(tables.described.values(), common):
        warn(f"{path}: the records do not agree on the feature of {name!r}, so it has none. Pass schema=.")
    return tables.count


def _write_undeclared(file: BinaryIO, path: Path, tables: "_Tables", spool: Spool) -> Any:
    """Write the tables with their common schema and return it, or None if there are none.

    The last record may bring a new field, or the first value of one, so in general that takes two passes.
    Rows from Arrow seldom do, and are written at once until one does.
    """
    waiting = iter(tables)
    first = next(waiting, None)
    if first is None:
        return None
    common, rest = first.schema, [first]

    def fitting() -> Iterator[Any]:
        yield rest.pop()
        for table in waiting:
            if not table.schema.equals(common, check_metadata=True):
                rest.append(table)
                return
            yield table

    if tables.is_typed and common.names and storable(common).equals(common):
        write_tables(file, common, fitting())
        if not rest:
            return common
        file.flush()
        with pq.ParquetFile(file.name) as written:
            for table in written.iter_batches(1024, use_threads=False):
                spool.append(table)
        file.seek(0)
        file.truncate()
    for table in chain(rest, waiting):
        common = common_schema([common, table.schema])
        spool.append(table)
    if not common.names:
        raise InvalidValueError(f"{path}: Parquet cannot hold records that have no fields.")
    write_tables(file, storable(common), spool)
    return common


class _Tables:
    """The records as Arrow batches."""

    def __init__(self, path: Path, records: Any, schema: Any) -> None:
        self.schema: Any
        self.schema, self._features = (None, {}) if schema is None else declared(schema)
        self._path, self._records = path, records
        self.count, self.place = 0, ""  # the records so far, and those of the batch at hand
        self.is_typed = False  # whether that batch is from Arrow, and unchanged
        self.described: dict[str, Any] = {}  # the schemas with features that the rows came with

    def __iter__(self) -> Iterator[Any]:
        yield from self._of_spans() if has_spans(self._records) and not self._features else self._of_rows()
        self.place = ""

    def _of_spans(self) -> Iterator[Any]:
        self.is_typed = True
        for span in spans_of(self._records):
            self._note(len(span.indices), [span.chunk.table.schema])
            table = rows_of_chunk(span.chunk, span.indices)
            yield table if self.schema is None else conform_table(table, self.schema, declared=True)

    def _of_rows(self) -> Iterator[Any]:
        every = rows_of(self._records)
        for rows in batches(starmap(self._encoded, enumerate(every, 1)) if self._features else every):
            if (place := first_non_record(rows)) >= 0:
                raise non_record_error(rows[place].value(), self.count + place + 1, self._path)
            batch = Batch(rows)
            self.is_typed = all(group.chunk is not None and not group.changed for group in batch.groups)
            self._note(len(rows), [group.schema for group in batch.groups])
            yield table_of(batch, declared=self.schema)

    def _note(self, count: int, schemas: list[Any]) -> None:
        self.place = f"records {self.count + 1} to {self.count + count}: "
        self.count += count
        for schema in schemas:
            if schema is not None and schema.metadata:
                self.described[str(schema.metadata.get(b"huggingface"))] = schema

    def _encoded(self, number: int, row: Row) -> Row:
        row = row.held()
        for name, feature in self._features.items():
            if first_non_record([row]) < 0 and (value := row.get(name)) is not None:
                try:
                    row = row.with_field(name, encoded(value, feature))
                except (ValueError, TypeError, KeyError, AttributeError, OSError) as error:
                    raise InvalidValueError(
                        f"{self._path}: record {number}: the field {name!r} cannot be encoded ({error})."
                    ) from None
        return row


def write_tables(file: BinaryIO, schema: Any, tables: Iterable[Any]) -> None:
    """Write record batches, each of which `schema` can hold. Raises Misfit."""
    for field in schema:
        try:
            pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
        except pa.ArrowException as error:
            raise Misfit(field.name, error) from None
    with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
        for group in _row_groups(conform_table(table, schema) for table in tables):
            writer.write_table(pa.Table.from_batches(group, schema).combine_chunks())
            group.clear()  # before the next one is gathered


def _row_groups(tables: Iterable[Any]) -> Iterator[list[Any]]:
    group, room = [], _ROW_GROUP_BYTES
    for table in tables:
        sizes = sum(map(_sizes, table.columns), np.zeros(table.num_rows, np.int64))
        while len(sizes):
            ends = np.cumsum(sizes)
            rows = min(int(np.searchsorted(ends, room)) + 1, len(sizes))
            group.append(table.slice(0, rows))
            table, sizes, room = table.slice(rows), sizes[rows:], room - int(ends[rows - 1])
            if room <= 0:
                yield group
                group, room = [], _ROW_GROUP_BYTES
    if group:
        yield group


def _sizes(array: Any) -> Any:
    """About the bytes of each value. Arrow's own `nbytes` depends on how the array was made."""
    array = getattr(array, "storage", array)
    kind = family(array.type)
    if kind in ("text", "bytes"):
        array = array.cast(pa.large_binary()) if str(array.type).endswith("_view") else array
        return 8 + pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64)
    if kind == "struct":
        return sum(map(_sizes, array.flatten()), np.ones(len(array), np.int64))
    if kind == "map":
        array = array.view(as_list(array.type))
    if kind in ("list", "map"):
        ends = np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy())
        return 8 + np.diff(np.concatenate([[0], np.cumsum(_sizes(array.flatten()))])[ends], prepend=0)
    return np.full(len(array), 8)

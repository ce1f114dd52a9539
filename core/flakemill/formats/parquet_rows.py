"""Writing Parquet, with bytes that depend on the records and their types and not on how they came."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.buffers import list_offsets, text_sizes
from flakemill.formats.arrow_types.casting import Misfit, as_list, family
from flakemill.formats.arrow_types.declared import declared, encoded
from flakemill.formats.arrow_types.features import LabelCheck
from flakemill.formats.arrow_types.schemas import common_schema, conform_table, storable
from flakemill.formats.batch import Batch
from flakemill.formats.spool import Spool

_ROW_GROUP_BYTES = 1 << 25


def write_batches(
    file: BinaryIO, path: Path, batches: Iterable[Batch], schema: Any, schema_if_empty: Callable[[], Any]
) -> None:
    """Write the batches to `file`, which will be `path`. `schema` is None, or as `write_records` takes it."""
    tables = _Tables(path, batches, schema)
    try:
        if tables.schema is not None:
            write_tables(file, tables.schema, tables)
            return
        with Spool(path.parent) as spool:
            if not _write_undeclared(file, path, tables, spool):
                write_tables(file, storable(schema_if_empty() or pa.schema([])), [])
    except Misfit as conflict:
        advice = (
            "Convert it, pass schema=, or write .jsonl" if schema is None else "Convert it, or change schema="
        )
        raise InvalidTypeError(f"{path}: {tables.place}{conflict}. {advice}.") from None


def _write_undeclared(file: BinaryIO, path: Path, tables: "_Tables", spool: Spool) -> bool:
    """Write the tables with their common schema, and return whether there were any.

    The last record may bring a new field, or the first value of one, so in general that takes two passes.
    Rows from Arrow seldom do, and are written at once until one does.
    """
    waiting = iter(tables)
    first = next(waiting, None)
    if first is None:
        return False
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
            return True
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
    return True


class _Tables:
    """The batches as Arrow's."""

    def __init__(self, path: Path, batches: Iterable[Batch], schema: Any) -> None:
        self.schema: Any
        self.schema, self._features = (None, {}) if schema is None else declared(schema)
        self._path, self._batches = path, batches
        self.place = ""  # the records of the batch at hand
        self.is_typed = False  # whether that batch still has the types that it came with

    def __iter__(self) -> Iterator[Any]:
        count, labels = 0, LabelCheck()
        for batch in self._batches:
            self.place = f"records {count + 1} to {count + len(batch)}: "
            table = (self._encoded(batch, count) if self._features else batch).table(declared=self.schema)
            self.is_typed = batch.schema is not None and table.schema.equals(batch.schema)
            labels.add(table.schema, batch.place(0))
            count += len(batch)
            yield table
        self.place = ""

    def _encoded(self, batch: Batch, before: int) -> Batch:
        records = batch.records()
        for row, record in enumerate(records):
            records[row] = record = dict(record)
            for name in filter(record.__contains__, self._features):
                try:
                    record[name] = encoded(record[name], self._features[name])
                except (ValueError, TypeError, KeyError, AttributeError, OSError) as error:
                    raise InvalidValueError(
                        f"{self._path}: record {before + row + 1}: the field {name!r} cannot be encoded "
                        f"({error})."
                    ) from None
        return batch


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
        return 8 + text_sizes(array)
    if kind == "struct":
        return sum(map(_sizes, array.flatten()), np.ones(len(array), np.int64))
    if kind == "map":
        array = array.view(as_list(array.type))
    if kind in ("list", "map"):
        return 8 + np.diff(np.concatenate([[0], np.cumsum(_sizes(array.flatten()))])[list_offsets(array)])
    return np.full(len(array), 8)

"""Writing Parquet, with bytes that depend on the records and their types and not on how they came."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.buffers import list_offsets, text_sizes
from flakemill.formats.arrow_types.casting import TypeConflictError, as_list, family
from flakemill.formats.arrow_types.declared import check_numbering, declared, encoded
from flakemill.formats.arrow_types.features import LabelCheck
from flakemill.formats.arrow_types.schemas import common_schema, conform_table, storable
from flakemill.formats.batch import Batch
from flakemill.formats.spool import Spool

_ROW_GROUP_BYTES = 1 << 25
_SPARE_SHARE = 1 / 8  # of `max_bytes`, at which a file counts as full


class ParquetWriter:
    """All its files have one schema: the one that `write_records` got, or else one that holds every record.

    Tables wait in `folder` until that is known.
    """

    def __init__(self, path: Path, folder: Path, schema: Any, schema_if_empty: Callable[[], Any]) -> None:
        self._path, self._folder, self._schema_if_empty = path, folder, schema_if_empty
        self._declared: Any
        self._declared, self._features = (None, {}) if schema is None else declared(schema)
        self._common: Any = self._declared
        self._labels = LabelCheck()
        self._is_typed = False  # whether the last batch still had the types that it came with

    def convert(self, batch: Batch, numbers: Sequence[int]) -> Any:
        with self._explaining(f"records {numbers[0]} to {numbers[-1]}: "):
            if self._declared is not None:
                check_numbering(batch.table, self._declared)
                return self._encoded(batch, numbers).table(declared=self._declared)
            table = batch.table()
            self._is_typed = batch.schema is not None and table.schema.equals(batch.schema)
            self._labels.add(table.schema, batch.place(0))
            self._common = common_schema(
                [table.schema if self._common is None else self._common, table.schema]
            )
            return table

    def write(self, files: Iterator[BinaryIO], converted: Iterable[Any], max_bytes: int | None) -> None:
        file = next(files)
        with self._explaining(""), Spool(self._folder) as spool:
            if self._declared is None and isinstance(
                converted, Iterator
            ):  # a later record may change the schema
                if not max_bytes and self._write_at_once(file, converted, spool):
                    return
                for table in converted:
                    spool.append(table)
                converted = spool
            if self._common is not None and not self._common.names:
                raise InvalidValueError(f"{self._path}: Parquet cannot hold records that have no fields.")
            schema = storable(self._common or self._schema_if_empty() or pa.schema([]))
            rows = _RowGroups(schema, converted)
            while _write_file(file, schema, rows, max_bytes):
                file = next(files)
        file.close()  # now, so that a full disk is noticed before any file appears

    def _write_at_once(self, file: BinaryIO, tables: Iterator[Any], spool: Spool) -> bool:
        """Rows from Arrow seldom change the schema. If they do, what has been taken goes to the spool."""
        rest = list(islice(tables, 1))
        schema = self._common

        def fitting() -> Iterator[Any]:
            yield rest.pop()
            for table in tables:
                if not self._common.equals(schema, check_metadata=True):
                    rest.append(table)
                    return
                yield table

        if self._is_typed and schema.names and storable(schema).equals(schema):
            write_tables(file, schema, fitting())
            if not rest:
                return True
            file.flush()
            with pq.ParquetFile(file.name) as written:
                for table in written.iter_batches(1024, use_threads=False):
                    spool.append(table)
            file.seek(0)
            file.truncate()
        for table in rest:
            spool.append(table)
        return False

    def _encoded(self, batch: Batch, numbers: Sequence[int]) -> Batch:
        records = batch.records() if self._features else []
        for row, record in enumerate(records):
            records[row] = record = dict(record)
            for name in filter(record.__contains__, self._features):
                try:
                    record[name] = encoded(record[name], self._features[name])
                except (ValueError, TypeError, KeyError, AttributeError, OSError, ImportError) as error:
                    place = f"{self._path}: record {numbers[row]}"
                    raise InvalidValueError(
                        f"{place}: the field {name!r} cannot be encoded ({error})."
                    ) from None
        return batch

    @contextmanager
    def _explaining(self, place: str) -> Iterator[None]:
        try:
            yield
        except TypeConflictError as conflict:
            advice = "pass schema=, or write .jsonl" if self._declared is None else "or change schema="
            raise InvalidTypeError(f"{self._path}: {place}{conflict}. Convert it, {advice}.") from None


def write_tables(file: BinaryIO, schema: Any, tables: Iterable[Any]) -> None:
    """Write record batches, each of which `schema` can hold. Raises TypeConflictError."""
    _write_file(file, schema, _RowGroups(schema, tables), None)


def _write_file(file: BinaryIO, schema: Any, rows: "_RowGroups", max_bytes: int | None) -> bool:
    """Return whether rows are left."""
    for field in schema:
        try:
            pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
        except pa.ArrowException as error:
            raise TypeConflictError(field.name, error) from None
    with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
        room = max_bytes or _ROW_GROUP_BYTES
        while rows.has_more():
            writer.write_table(rows.take(min(room, _ROW_GROUP_BYTES)))
            # A row group's size is known once it is compressed, so smaller and smaller ones fill the file.
            if max_bytes and (room := max_bytes - file.tell()) < max_bytes * _SPARE_SHARE:
                break
    return rows.has_more()


class _RowGroups:
    """Cuts tables at rows that do not depend on where the tables end."""

    def __init__(self, schema: Any, tables: Iterable[Any]) -> None:
        self._schema, self._tables = schema, iter(tables)
        self._table: Any = None
        self._sizes: Any = ()  # of its rows

    def has_more(self) -> bool:
        while not len(self._sizes) and (table := next(self._tables, None)) is not None:
            self._table = conform_table(table, self._schema)
            self._sizes = sum(map(_sizes, self._table.columns), np.zeros(table.num_rows, np.int64))
        return bool(len(self._sizes))

    def take(self, room: int) -> Any:
        """A table of the rows up to the one that fills the room."""
        group = []
        while room > 0 and self.has_more():
            ends = np.cumsum(self._sizes)
            rows = min(int(np.searchsorted(ends, room)) + 1, len(ends))
            group.append(self._table.slice(0, rows))
            self._table, self._sizes = self._table.slice(rows), self._sizes[rows:]
            room -= int(ends[rows - 1])
        return pa.Table.from_batches(group, self._schema).combine_chunks()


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

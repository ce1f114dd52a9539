"""Parquet and Arrow files."""

import base64
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from flakemill.errors import FormatError
from flakemill.formats.arrow_types.to_python import (
    Unreadable,
    check_names,
    in_chunks,
    python_values,
    rows_in_a_chunk,
    take,
)
from flakemill.formats.compression import compression_of, read_chunks
from flakemill.formats.names import Options, Record, Selection


def read_columnar(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    for positions, table in read_tables(path, options, selection, {}):
        names, columns = table.schema.names, list(map(python_values, table.columns))
        problems = unreadable_rows(columns)
        for row, position in enumerate(positions):
            if row in problems:
                detail = f"it cannot be read ({problems[row]})."
                options.reject(f"{path}, row {position}", "bad value", detail, position)
            else:
                yield position, {name: values[row] for name, values in zip(names, columns, strict=True)}


def read_tables(
    path: Path, options: Options, selection: Selection, partition: Record, schema: Any = None
) -> Iterator[tuple[range, Any]]:
    """The selected rows with their numbers, after a record batch with no rows that tells the schema."""
    from flakemill.formats.arrow_types.buffers import plain_array

    for positions, table in _selected(path, options, selection):
        if schema is not None:
            table = _as_declared(path, table, schema, partition)
        for name, value in partition.items():
            if name not in table.schema.names:
                constant = plain_array([value] * len(table), int if isinstance(value, int) else str)
                table = table.append_column(name, constant)
        yield positions, table


def _as_declared(path: Path, table: Any, schema: Any, partition: Record) -> Any:
    """A file of a Delta table lacks the partitions' columns, and those that were added after it."""
    import pyarrow as pa

    own = dict(zip(map(str.lower, table.schema.names), table.columns, strict=True))
    try:
        columns = [
            own[field.name.lower()].cast(field.type)
            if field.name.lower() in own and field.name not in partition
            else pa.repeat(pa.scalar(partition.get(field.name), field.type), len(table))
            for field in schema
        ]
    except pa.ArrowException as error:
        raise FormatError(f"{path} does not fit the schema of its table: {error}") from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def unreadable_rows(columns: list[list[Any]]) -> dict[int, Unreadable]:
    """The rows that have a value which Python cannot hold, each with the first reason."""
    return {
        row: value
        for values in reversed(columns)
        if Unreadable in set(map(type, values))
        for row, value in enumerate(values)
        if type(value) is Unreadable
    }


def _selected(path: Path, options: Options, selection: Selection) -> Iterator[tuple[range, Any]]:
    import pyarrow as pa

    with _uncompressed(path) as file:
        head = file.read(64)
        if not head:
            return
        if head.startswith(b"version https://git-lfs"):
            raise FormatError(f"{path} is a Git LFS pointer. Fetch the data with `git lfs pull`.")
        file.seek(0)
        try:
            is_parquet = options.format == "parquet"
            schema, tables = open_parquet(file, selection.after) if is_parquet else _open_arrow(file, head)
            check_names(schema, path)
            if is_parquet:
                schema, tables = _with_index(file, schema, tables)
            yield (
                range(0),
                pa.RecordBatch.from_arrays([pa.nulls(0, it) for it in schema.types], schema=schema),
            )
            for start, table in tables:
                first = max(start, selection.after)
                first += (selection.part - first) % selection.parts
                positions = range(first + 1, start + table.num_rows + 1, selection.parts)
                if len(positions) == table.num_rows:
                    yield positions, table
                elif positions:
                    yield positions, take(table, [position - 1 - start for position in positions])
        except (pa.ArrowException, OSError) as error:
            raise FormatError(
                f"{path} is damaged, or is not {str(options.format).title()}: {error}"
            ) from None


def _with_index(file: IO[bytes], schema: Any, tables: Iterator[tuple[int, Any]]) -> tuple[Any, Any]:
    """After `set_index("id")`, pandas keeps ids that count evenly in its metadata, and in no column."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with suppress(ValueError):  # metadata that is no JSON
        match schema.pandas_metadata:
            case {"index_columns": [{"name": str(name), "start": int(a), "stop": int(b), "step": int(step)}]}:
                ids, field = range(a, b, step), pa.field(name, pa.int64())
                # A program that took out rows may have left the metadata as it was.
                if name not in schema.names and len(ids) == pq.read_metadata(file).num_rows:
                    return schema.append(field), (
                        (at, table.append_column(field, pa.array(ids[at : at + len(table)], pa.int64())))
                        for at, table in tables
                    )
    return schema, tables


@contextmanager
def _uncompressed(path: Path) -> Iterator[IO[bytes]]:
    if compression_of(path) is None:
        with path.open("rb") as file:
            yield file
    else:  # both formats are read from their end
        with tempfile.TemporaryFile() as copy:
            copy.writelines(read_chunks(path))
            copy.seek(0)
            yield copy


def open_parquet(file: IO[bytes], after: int) -> tuple[Any, Iterator[tuple[int, Any]]]:
    parquet = _parquet_file(file, "us")
    _check_footer(parquet)
    if _has_int96_nanoseconds(file, parquet):
        parquet = _parquet_file(file, "ns")

    def tables() -> Iterator[tuple[int, Any]]:
        start = 0
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            if start + group.num_rows <= after:
                start += group.num_rows
                continue
            rows, end = rows_in_a_chunk(group.num_rows, group.total_byte_size), start + group.num_rows
            for table in parquet.iter_batches(rows, row_groups=[number], use_threads=False):
                yield start, table
                start += table.num_rows
            if start != end:  # no checksum covers the headers of pages
                raise OSError(f"row group {number} does not have the {group.num_rows:,} rows that it states")

    return parquet.schema_arrow, tables()


def _parquet_file(file: IO[bytes], int96_unit: str) -> Any:
    import pyarrow.parquet as pq

    # With a buffer, a large row group is read page by page instead of whole.
    paged = {"buffer_size": 1 << 20, "pre_buffer": False}
    return pq.ParquetFile(
        file, coerce_int96_timestamp_unit=int96_unit, page_checksum_verification=True, **paged
    )


def _has_int96_nanoseconds(file: IO[bytes], parquet: Any) -> bool:
    """Spark's and Hive's times hold any year to the nanosecond, where Arrow's nanoseconds end in 2262."""
    from flakemill.formats.arrow_types.buffers import to_numpy

    def numbers(reader: Any, column: int) -> Iterator[Any]:
        for table in reader.reader.iter_batches(8192, range(reader.num_row_groups), [column], False):
            array = table.column(0)
            while array.type.num_fields:
                array = array.flatten()[0] if hasattr(array, "field") else array.values
            yield to_numpy(array.view("int64"))

    is_fine = is_far = False
    for column in range(len(parquet.schema)):
        if parquet.schema.column(column).physical_type == "INT96":
            in_nanoseconds = numbers(_parquet_file(file, "ns"), column)
            for coarse, fine in zip(numbers(parquet, column), in_nanoseconds, strict=True):
                is_near = abs(coarse) < 2**63 // 1000
                is_far, is_fine = is_far or not is_near.all(), is_fine or (fine[is_near] % 1000).any()
    if is_fine and is_far:
        raise OSError(
            "its INT96 times have both nanoseconds and years outside 1677 to 2262. Round them first"
        )
    return bool(is_fine)


def _check_footer(parquet: Any) -> None:
    """No checksum covers it, but PyArrow writes the columns and the number of rows twice."""
    import pyarrow as pa

    stored = (parquet.metadata.metadata or {}).get(b"ARROW:schema")
    if not stored or not (parquet.metadata.created_by or "").startswith("parquet-cpp-arrow"):
        return
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    if sum(group.num_rows for group in groups) != parquet.metadata.num_rows:
        raise OSError("its two counts of the rows disagree")
    try:
        written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        is_same = written.names == parquet.schema_arrow.names
    except ValueError:
        is_same = False
    types = zip(written.types, parquet.schema_arrow.types, strict=True) if is_same else ()
    if not is_same or any(pa.types.is_string(one) and pa.types.is_binary(other) for one, other in types):
        raise OSError("its two descriptions of the columns disagree")


def _open_arrow(file: IO[bytes], head: bytes) -> tuple[Any, Iterator[tuple[int, Any]]]:
    import pyarrow as pa

    def checked(table: Any) -> Any:
        table.validate(full=True)
        return table

    if head.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(file)
        tables = map(reader.get_batch, range(reader.num_record_batches))
    else:  # the stream format, which `datasets` saves
        tables = reader = pa.ipc.open_stream(file)
    return reader.schema, in_chunks(map(checked, tables))

"""Writing Parquet, with bytes that depend on the records and their types and not on how they came."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.arrow_types.casting import Misfit, as_list, family
from flakemill.records.arrow_types.schemas import common_schema, conform_table, lost_features, storable
from flakemill.records.batching import Batch
from flakemill.records.columns import table_of
from flakemill.records.formats.names import warn
from flakemill.records.rows import Row
from flakemill.records.spool import Spool

_ROW_GROUP_BYTES = 1 << 25


def write_rows(
    file: BinaryIO, path: Path, batches: Iterable[list[Row]], schema: Any, inherited: Callable[[], Any]
) -> int:
    """`inherited` gives the schema for a file with no rows."""
    count, place = 0, ""
    seen: dict[bytes, Any] = {}  # the schemas that the rows came with, by their features

    def tables() -> Iterator[Any]:
        nonlocal count, place
        for rows in batches:
            place = f"records {count + 1} to {count + len(rows)}: "
            count += len(rows)
            batch = Batch(rows)
            seen.update(
                (it.schema.metadata.get(b"huggingface"), it.schema)
                for it in batch.groups
                if it.schema and it.schema.metadata
            )
            yield table_of(batch, declared=schema)
        place = ""

    try:
        if schema is not None:
            write_tables(file, schema, tables())
            return count
        # Two passes, because the last record may bring a new field, or the first value of one.
        with Spool(path.parent) as spool:
            common = None
            for table in tables():
                common = common_schema([table.schema] if common is None else [common, table.schema])
                spool.append(table)
            common = storable(common if common is not None else inherited() or pa.schema([]))
            if count and not common.names:
                raise InvalidValueError(f"{path}: Parquet cannot hold records that have no fields.")
            write_tables(file, common, spool)
    except Misfit as misfit:
        advice = "write .jsonl" if schema is None else "change schema="
        raise InvalidTypeError(f"{path}: {place}{misfit}. Convert it, or {advice}.") from None
    for name in lost_features(seen.values(), common):
        warn(f"{path}: the records do not agree on the feature of {name!r}, so it has none. Pass schema=.")
    return count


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
        return 8 + pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64)
    if kind == "struct":
        return sum(map(_sizes, array.flatten()), np.ones(len(array), np.int64))
    if kind == "map":
        array = array.view(as_list(array.type))
    if kind in ("list", "map"):
        ends = np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy())
        return 8 + np.diff(np.concatenate([[0], np.cumsum(_sizes(array.flatten()))])[ends], prepend=0)
    return np.full(len(array), 8)

"""A batch of rows, column by column."""

from array import array
from collections.abc import Container, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.from_python import array_of, inferred
from flakemill.formats.arrow_types.schemas import (
    common_schema,
    conform_table,
    features_of,
    table_from,
    with_features,
)
from flakemill.formats.arrow_types.to_python import take
from flakemill.records.batching import Batch, Group
from flakemill.records.loops import indices_of
from flakemill.records.rows import Chunk, Row


def table_of(batch: Batch, wanted: Container[str] | None = None, declared: Any = None) -> Any:
    """A batch of mappings as an Arrow batch. Only changed values are converted. Raises Misfit.

    It has the schema `declared`, or else the `wanted` fields or all.
    """
    tables = [_table(group, wanted, declared) for group in batch.groups]
    schema = declared if declared is not None else common_schema(table.schema for table in tables)
    tables = [conform_table(table, schema, declared=declared is not None) for table in tables]
    if len(tables) == 1:
        return tables[0]
    columns = [pa.concat_arrays([table.column(n) for table in tables]) for n in range(len(schema))]
    joined = table_from(columns, schema, len(batch.rows))
    return take(joined, batch.order()) if columns else joined


def rows_of_chunk(chunk: Chunk, indices: Sequence[int], wanted: Container[str] | None = None) -> Any:
    """These rows as an Arrow batch, with the `wanted` fields or all."""
    table = chunk.table if wanted is None else chunk.table.select([n for n in chunk.names if n in wanted])
    count = len(indices)
    if not table.num_columns:
        return table_from([], None, count)
    if indices == range(count) or (indices[-1] == count - 1 and indices == list(range(count))):
        return table.slice(0, count)
    return take(table, pa.Array.from_buffers(pa.int64(), count, [None, pa.py_buffer(array("q", indices))]))


def _table(group: Group, wanted: Container[str] | None, declared: Any) -> Any:
    rows, chunk, known = group.rows, group.chunk, group.schema
    if chunk is not None:
        kept = rows_of_chunk(chunk, indices_of(iter(rows)), wanted)
        if not any(wanted is None or name in wanted for name in group.changed):
            return kept
    fields, arrays = [], []
    for name in dict.fromkeys(chain.from_iterable([row.names() for row in rows])):
        if wanted is not None and name not in wanted:
            continue
        old = known.field(name) if known is not None and name in known.names else None
        if chunk is not None and name not in group.changed:
            column = kept.column(name)
        elif declared is not None and name in declared.names:
            column = inferred([row.get(name) for row in rows], declared.field(name).type, name)
        else:
            column = array_of([row.get(name) for row in rows], None if old is None else old.type, name)
        is_as_before = old is not None and old.type == column.type and (old.nullable or not column.null_count)
        fields.append(old if is_as_before else pa.field(name, column.type))
        arrays.append(column)
    schema = pa.schema(fields)
    if known is not None and schema.equals(known):
        schema = known
    elif known is not None:
        same = {field.name for field in known if field in fields}
        schema = with_features(schema, {name: it for name, it in features_of(known).items() if name in same})
    return table_from(arrays, schema, len(rows))


def texts_of(rows: list[Row], key: str) -> Any:
    """The rows' texts: a list of str or, where they are still Arrow's, an array of strings with no nulls."""
    batch = Batch(rows) if rows[0].chunk is not None else None
    if batch and all(
        group.chunk is not None
        and key in group.chunk.names
        and key not in group.changed
        and group.schema.field(key).type in (pa.string(), pa.large_string())
        for group in batch.groups
    ):
        column = table_of(batch, [key]).column(key)
        if not column.null_count:
            return column
    return [_text(row, key) for row in rows]


def _text(row: Row, key: str) -> str:
    try:
        text = row.field(key)
    except KeyError:
        raise InvalidValueError(f"{row.place()} has no field {key!r}. It has {list(row.names())}.") from None
    except (TypeError, IndexError):
        kind = type(row.value()).__name__
        raise InvalidTypeError(f"{row.place()} is {kind}, not a dict with the field {key!r}.") from None
    if not isinstance(text, str):
        raise InvalidTypeError(
            f"{row.place()}: the field {key!r} is {text!r:.40}, not text. Leave such records out with keep()."
        )
    return text

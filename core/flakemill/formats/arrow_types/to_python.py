"""Arrow's values as Python's, a bounded chunk at a time."""

import json
from array import array as python_array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from flakemill.errors import FormatError

CHUNK_ROWS = 8192
CHUNK_BYTES = 1 << 20


class Unreadable(str):
    """In place of a value that Python cannot hold, the reason."""


def rows_in_a_chunk(rows: int, size: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_BYTES * rows // max(size, 1)))


def in_chunks(tables: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Arrow batches of bounded size, each after the number of rows before it."""
    start = 0
    for table in tables:
        check_names(table.schema, "The table")
        step = rows_in_a_chunk(table.num_rows, table.nbytes)
        for offset in range(0, table.num_rows, step):
            yield start + offset, table.slice(offset, step)
        start += table.num_rows


def take(table: Any, rows: Sequence[int]) -> Any:
    """These rows of an Arrow batch. Arrow has no `take` for some types, such as string views."""
    import pyarrow as pa

    numbers = pa.py_buffer(python_array("q", rows))
    try:
        return table.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, numbers]))
    except pa.ArrowNotImplementedError:
        return pa.Table.from_batches([table.slice(row, 1) for row in rows]).combine_chunks().to_batches()[0]


def check_names(schema: Any, owner: object) -> None:
    if len(set(schema.names)) < len(schema):
        raise FormatError(f"{owner} has two columns of one name: {schema.names}.")


def is_json(kind: Any) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.json"


def is_nested(kind: Any) -> bool:
    """Whether its values can be changed in place."""
    return is_json(kind) or getattr(kind, "storage_type", kind).num_fields > 0 or str(kind) == "struct<>"


def python_values(array: Any) -> list[Any]:
    try:
        values: list[Any] = array.to_pylist()
        return [_decoded(value, array.type) for value in values] if _holds_json(array.type) else values
    except (ValueError, OverflowError, NotImplementedError, RecursionError) as error:
        if len(array) == 1:
            return [Unreadable(error)]
    half = len(array) // 2
    return python_values(array.slice(0, half)) + python_values(array.slice(half))


def _holds_json(kind: Any) -> bool:
    return is_json(kind) or any(_holds_json(kind.field(n).type) for n in range(kind.num_fields))


def _decoded(value: Any, kind: Any) -> Any:
    """Arrow gives a JSON value as its text."""
    if value is None or not _holds_json(kind):
        return value
    if is_json(kind):
        return json.loads(value)
    if isinstance(value, list):
        return [_decoded(item, kind.field(0).type) for item in value]
    if isinstance(value, tuple):  # an entry of a map
        return value[0], _decoded(value[1], kind.field(1).type)
    return {field.name: _decoded(value[field.name], field.type) for field in kind}

"""Arrow's values as Python's, a bounded chunk at a time."""

import json
from array import array as python_array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from flakemill.errors import FormatError
from flakemill.formats.arrow_types.nanoseconds import time_of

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
        return list(map(_decoded, array)) if _needs_decoding(array.type) else array.to_pylist()
    except (ValueError, OverflowError, NotImplementedError, RecursionError) as error:
        if len(array) == 1:
            return [Unreadable(error)]
    half = len(array) // 2
    return python_values(array.slice(0, half)) + python_values(array.slice(half))


def _needs_decoding(kind: Any) -> bool:
    """Arrow gives a JSON value as its text, and cuts the nanoseconds off a time of day."""
    if is_json(kind) or "time64[ns]" in str(kind):
        return True
    return any(_needs_decoding(kind.field(n).type) for n in range(kind.num_fields))


def _decoded(scalar: Any) -> Any:
    kind = scalar.type
    if not scalar.is_valid or not _needs_decoding(kind):
        return scalar.as_py()
    if is_json(kind):
        return json.loads(scalar.as_py())
    if not kind.num_fields:  # a time, or an entry of a dictionary of times
        return time_of(scalar.value) if isinstance(scalar.value, int) else _decoded(scalar.value)
    if isinstance(scalar, Mapping) and not hasattr(kind, "key_type"):
        return {name: _decoded(item) for name, item in scalar.items()}
    items = list(map(_decoded, scalar.values))
    return [tuple(entry.values()) for entry in items] if hasattr(kind, "key_type") else items

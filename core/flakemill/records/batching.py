"""Rows in lists of a few megabytes, for work on many at once."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any

from flakemill.errors import InvalidValueError
from flakemill.records.rows import DEEPEST, TOO_DEEP, Chunk, Number, Row

_BATCH_ROWS = 8192
_BATCH_BYTES = 1 << 22
_WORTH_A_BATCH = 256


def batches(rows: Iterator[Row]) -> Generator[list[Row], None, None]:
    """A batch ends with its chunk, unless it is small or the rows of several chunks are mixed."""
    batch: list[Row] = []
    chunks: set[Chunk] = set()
    last: Chunk | None = None
    size = 0
    row: Row
    try:
        for row in rows:
            row = row.held()
            if row.chunk is None:
                size += _size_of(row.made, 0)
            elif row.chunk is not last:
                last = row.chunk
                if last not in chunks:
                    if len(chunks) == 1 and len(batch) >= _WORTH_A_BATCH:
                        yield batch
                        batch, chunks, size = [], set(), 0
                    chunks.add(last)
                    size += min(last.size, _BATCH_BYTES // 8)
            batch.append(row)
            if size >= _BATCH_BYTES or len(batch) >= _BATCH_ROWS:
                yield batch
                batch, chunks, size, last = [], set(), 0, None
    except Exception:
        if batch:  # the records before a bad one still go on
            yield batch
        raise
    if batch:
        yield batch


def _size_of(value: Any, depth: Number) -> int:
    """Roughly the bytes that a value takes. In a long list, the first item stands for all."""
    if isinstance(value, (str, bytes)):
        return len(value)
    if value is None or isinstance(value, (int, float)):
        return 32
    if depth > DEEPEST:
        raise InvalidValueError(TOO_DEEP)
    if isinstance(value, list) and len(value) > 64:
        return len(value) * _size_of(value[0], depth + 1)
    if not isinstance(value, (dict, list)):
        return getattr(value, "nbytes", 32)
    size = 0
    for item in value.values() if isinstance(value, dict) else value:
        size += _size_of(item, depth + 1)
    return size


class Group:
    """The rows of a batch that have one chunk or, without a chunk, one schema or none."""

    def __init__(self, first: Row) -> None:
        self.chunk = first.chunk
        self.schema = first.source.schema if first.chunk is None else first.chunk.table.schema
        self.rows: list[Row] = []
        self.changed: set[str] = set()  # the fields in which some row differs from the chunk


class Batch:
    """Rows, and their groups in the order in which each first appears."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows, self.groups = rows, _grouped(rows)

    def order(self) -> list[int]:
        """For each row, its place in the groups end to end."""
        places = {id(row): place for place, row in enumerate([row for it in self.groups for row in it.rows])}
        return [places[id(row)] for row in self.rows]


def _grouped(rows: list[Row]) -> list[Group]:
    groups: dict[int, Group] = {}
    last: object = groups
    row: Row
    for row in rows:
        owner = row.source.schema if row.chunk is None else row.chunk
        if owner is not last:
            group: Group = groups.get(id(owner)) or groups.setdefault(id(owner), Group(row))
            last = owner
        if row.chunk is not None:
            row.note_changes(group.changed)
        group.rows.append(row)
    return list(groups.values())


def first_non_record(rows: list[Row]) -> int:
    """The place of the first row that is no mapping with strings for keys, or -1."""
    row: Row
    for place, row in enumerate(rows):
        if row.is_made() and not is_record(row.made):
            return place
    return -1


def is_record(value: Any) -> bool:
    if type(value) is not dict and not isinstance(value, Mapping):
        return False
    for name in value:  # noqa: SIM110 (a plain loop compiles better)
        if not isinstance(name, str):
            return False
    return True

"""What moves through a stream: a row, which knows its origin and leaves Arrow's values in their chunk."""

import copy
import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from flakemill.errors import FormatError
from flakemill.records.arrow_types.to_python import Unreadable, is_nested, python_values
from flakemill.records.origins import Origin, describe_file, id_of, pack

_UNMADE = object()


class Source:
    """A file that is being read, or one pass over anything else."""

    def __init__(self, path: Path | None = None, options: str | None = None, schema: Any = None) -> None:
        self.file = None if path is None else os.path.normpath(path)
        self.options = options
        self.schema = schema  # the Arrow types that its records had, if any
        facts = (secrets.randbits(64), False) if path is None else describe_file(path, options)
        self.identity, self.in_store = facts
        self.base = pack(Origin(self.file, 0, None, options))


class Chunk:
    """An Arrow batch. A column becomes Python objects when it is first asked for."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.names: list[str] = table.schema.names
        self.size = table.nbytes
        self.nested = {field.name for field in table.schema if is_nested(field.type)}
        self.columns: dict[str, list[Any]] = {}

    def column(self, name: str) -> list[Any]:
        values = self.columns.get(name)
        if values is None:
            if name not in self.names:
                raise KeyError(name)
            values = self.columns[name] = python_values(self.table.column(name))
        return values


class Row:
    """One record. It is row `index` of `chunk` or, without a chunk, just a Python value."""

    def __init__(self, value: Any, source: Source, position: int) -> None:
        self.made = value  # once the whole record is a Python value, that is what counts
        self.source = source
        self.position = position
        self.chunk: Chunk | None = None
        self.index = 0
        self.changes: dict[str, Any] | None = None  # until then, the fields that may differ from the chunk's
        self.borrowed = False  # a script's generator gave the value, and may change it when it resumes

    def origin(self) -> Origin:
        source = self.source
        is_found_again = self.made is _UNMADE or (source.in_store and not self.borrowed)
        return Origin(
            source.file, self.position, None if is_found_again else id_of(self.made), source.options
        )

    def packed_origin(self) -> int:
        return pack(self.origin()) if self.source.file is None else self.source.base + self.position

    def place(self) -> str:
        """For a message."""
        if self.source.file is None:
            return f"Record {self.position}"
        return f"{self.source.file}, {'line' if self.chunk is None else 'row'} {self.position}"

    def is_made(self) -> bool:
        return self.made is not _UNMADE

    def value(self) -> Any:
        if self.made is _UNMADE:
            assert self.chunk is not None
            record = {}
            for name in self.chunk.names:
                record[name] = self.field(name)
            if self.changes is not None:
                record.update(self.changes)
            self.made = record
        return self.made

    def part(self, names: list[str] | None) -> Any:
        """The record, for code that looks at no other fields than these."""
        if names is None or self.made is not _UNMADE:
            return self.value()
        assert self.chunk is not None
        record = {}
        for name in names:
            if name in self.chunk.names or (self.changes is not None and name in self.changes):
                record[name] = self.field(name)
        return record

    def field(self, name: str) -> Any:
        if self.made is not _UNMADE:
            return self.made[name]
        if self.changes is not None and name in self.changes:
            return self.changes[name]
        chunk = self.chunk
        assert chunk is not None
        value = chunk.column(name)[self.index]
        if type(value) is Unreadable:
            advice = 'To leave such records out, pass on_error="skip".'
            raise FormatError(f"{self.place()}: it cannot be read ({value}). {advice}")
        if chunk.nested and name in chunk.nested:  # a copy, so that a change to it can be seen
            value = snapshot(value)
            self.changes = {**(self.changes or {}), name: value}
        return value

    def get(self, name: str) -> Any:
        if self.made is not _UNMADE:
            return self.made.get(name)
        return self.field(name) if name in self.names() else None

    def names(self) -> Iterable[str]:
        if self.made is not _UNMADE:
            names: Iterable[str] = self.made
            return names
        assert self.chunk is not None
        return self.chunk.names if self.changes is None else dict.fromkeys([*self.chunk.names, *self.changes])

    def note_changes(self, changed: set[str]) -> None:
        """Add the fields that differ from the chunk's, which includes new and deleted ones."""
        chunk = self.chunk
        assert chunk is not None
        fields = self.changes if self.made is _UNMADE else self.made
        if fields is None:
            return
        for name, value in fields.items():
            if name in changed:
                continue
            # A column that was never converted cannot be where the value came from.
            if name not in chunk.columns or not is_same(value, chunk.column(name)[self.index]):
                changed.add(name)
        if self.made is not _UNMADE:
            for name in chunk.names:
                if name not in fields:
                    changed.add(name)

    def with_value(self, value: Any) -> "Row":
        """The same origin and types, for another value."""
        row = new_row(value, self.source, self.position)
        row.chunk, row.index = self.chunk, self.index
        return row

    def with_field(self, name: str, value: Any) -> "Row":
        """A row with one field replaced. The script's own dict stays as it is."""
        if self.made is not _UNMADE:
            return self.with_value({**self.made, name: value})
        row = self.with_value(_UNMADE)
        row.changes = {**(self.changes or {}), name: value}
        return row

    def held(self) -> "Row":
        """A row that is safe to keep while the stream goes on."""
        if not self.borrowed:
            return self
        row = self.with_value(snapshot(self.made))
        row.borrowed = True
        return row


def new_row(value: Any, source: Source, position: int) -> Row:
    return Row(value, source, position)


def chunk_row(chunk: Chunk, index: int, source: Source, position: int) -> Row:
    row = new_row(_UNMADE, source, position)
    row.chunk, row.index = chunk, index
    return row


def snapshot(value: Any) -> Any:
    """A copy that no change to `value` reaches."""
    kind = type(value)
    if kind is str or kind is int or kind is float or kind is bool or value is None:
        return value
    if kind is list:
        return [snapshot(item) for item in value]
    if kind is tuple:
        return tuple([snapshot(item) for item in value])
    if kind is dict or (isinstance(value, Mapping) and not isinstance(value, dict)):
        return {name: snapshot(item) for name, item in value.items()}
    if kind is memoryview:
        return value.tobytes()
    if isinstance(value, dict | list | set | bytearray) or hasattr(value, "tolist"):
        return copy.deepcopy(value)
    return value


def is_same(value: Any, original: Any) -> bool:
    """Whether a snapshot of `original` is unchanged. It shares all but its containers with it."""
    if value is original:
        return True
    kind = type(value)
    if kind is not type(original) or not (kind is dict or kind is list or kind is tuple):
        return False
    if len(value) != len(original):
        return False
    for key in value if kind is dict else range(len(value)):
        if (kind is dict and key not in original) or not is_same(value[key], original[key]):
            return False
    return True

"""What moves through a stream: a row, which knows its origin and leaves Arrow's values in their chunk."""

from __future__ import annotations

import copy
import os
import secrets
from collections.abc import Iterable, Mapping, MutableSet, Sequence
from pathlib import Path
from typing import Any

from flakemill.errors import FormatError, InvalidValueError
from flakemill.formats.arrow_types.to_python import Unreadable, is_nested, python_values
from flakemill.records.origins import Origin, describe_file, id_of, pack

try:
    from cython import cclass, no_gc  # directives, which leave no import in the compiled module
except ImportError:
    globals().update(dict.fromkeys(["cclass", "no_gc"], lambda kind: kind))


# Cython does not see through these, so a .pxd can make a number a C integer, and a name may be of a subclass.
Number = int
Name = str

_UNMADE = object()
DEEPEST = 400  # compiled, nothing else would stop a recursion
TOO_DEEP = f"A record holds itself, or is nested more than {DEEPEST} deep."


class Source:
    """A file that is being read, or one pass over anything else."""

    def __init__(self, path: Path | None = None, options: str | None = None, schema: Any = None) -> None:
        self.file = None if path is None else os.path.normpath(path)
        self.options = options
        self.schema = schema  # the Arrow types that its records had, if any
        facts = (secrets.randbits(64), False) if path is None else describe_file(path, options)
        self.identity, self.in_store = facts
        self.base = pack(Origin(self.file, 0, None, options))

    def row(self, value: Any, position: Number) -> Row:
        row = Row.__new__(Row)  # which, compiled, takes a third of the time of a call
        row.made, row.source, row.position = value, self, position
        row.chunk, row.index, row.changes, row.borrowed = None, 0, None, False
        return row

    def chunk_row(self, chunk: Chunk, index: Number, position: Number) -> Row:
        row = self.row(_UNMADE, position)
        row.chunk, row.index = chunk, index
        return row


class Chunk:
    """An Arrow batch. A column becomes Python objects when it is first asked for."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.names: list[str] = table.schema.names
        self.size = table.nbytes
        self.nested = {field.name for field in table.schema if is_nested(field.type)}
        self.columns: dict[str, list[Any]] = {}
        self.in_place: dict[str, Any] = {}  # the columns that a set of keys reads without converting them

    def column(self, name: Name) -> list[Any]:
        values = self.columns.get(name)
        if values is None:
            if name not in self.names:
                raise KeyError(name)
            values = self.columns[name] = python_values(self.table.column(name))
        return values


@no_gc  # or the collector, which finds no cycle there, walks through every batch again and again
@cclass
class Row:
    """One record. It is row `index` of `chunk` or, without a chunk, just a Python value."""

    made: Any  # once the whole record is a Python value, that is what counts
    source: Source
    position: int
    chunk: Chunk | None
    index: int
    changes: dict[str, Any] | None  # until it is made, the fields that may differ from the chunk's
    borrowed: bool  # a script's generator gave the value, and may change it when it resumes

    def origin(self) -> Origin:
        source = self.source
        return Origin(source.file, self.position, self._id(), source.options)

    def brief_origin(self) -> Origin | int:
        """Packed if that loses nothing, as an Origin takes long to make."""
        return self.source.base + self.position if self._id() is None else self.origin()

    def _id(self) -> str | None:
        is_found_again = self.made is _UNMADE or (self.source.in_store and not self.borrowed)
        return None if is_found_again else id_of(self.made)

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

    def part(self, names: Sequence[str] | None) -> Any:
        """The record, for code that looks at no other fields than these."""
        if names is None or self.made is not _UNMADE:
            return self.value()
        assert self.chunk is not None
        record = {}
        for name in names:
            if (
                name in self.chunk.columns
                or name in self.chunk.names
                or (self.changes is not None and name in self.changes)
            ):
                record[name] = self.field(name)
        return record

    def field(self, name: Name) -> Any:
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
            value = _snapshot(value, 0)
            self.changes = {**(self.changes or {}), name: value}
        return value

    def get(self, name: Name) -> Any:
        if self.made is not _UNMADE:
            return self.made.get(name)
        return self.field(name) if name in self.names() else None

    def names(self) -> Iterable[str]:
        if self.made is not _UNMADE:
            names: Iterable[str] = self.made
            return names
        assert self.chunk is not None
        return self.chunk.names if self.changes is None else dict.fromkeys([*self.chunk.names, *self.changes])

    def note_changes(self, changed: MutableSet[str]) -> None:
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
            if name not in chunk.columns or not _is_same(value, chunk.column(name)[self.index]):
                changed.add(name)
        if self.made is not _UNMADE:
            for name in chunk.names:
                if name not in fields:
                    changed.add(name)

    def with_value(self, value: Any) -> Row:
        """The same origin and types, for another value."""
        row = self.source.row(value, self.position)
        row.chunk, row.index = self.chunk, self.index
        return row

    def with_field(self, name: Name, value: Any) -> Row:
        """A row with one field replaced. The script's own dict stays as it is."""
        if self.made is not _UNMADE:
            return self.with_value({**self.made, name: value})
        row = self.with_value(_UNMADE)
        row.changes = {**(self.changes or {}), name: value}
        return row

    def held(self) -> Row:
        """A row that is safe to keep while the stream goes on."""
        if not self.borrowed:
            return self
        row = self.with_value(_snapshot(self.made, 0))
        row.borrowed = True
        return row


def _snapshot(value: Any, depth: Number) -> Any:
    """A copy that no change to `value` reaches."""
    kind = type(value)
    if kind is str or kind is int or kind is float or kind is bool or value is None:
        return value
    if depth > DEEPEST:
        raise InvalidValueError(TOO_DEEP)
    if kind is list:
        return [_snapshot(item, depth + 1) for item in value]
    if kind is tuple:
        return tuple([_snapshot(item, depth + 1) for item in value])
    if kind is dict or (isinstance(value, Mapping) and not isinstance(value, dict)):
        return {name: _snapshot(item, depth + 1) for name, item in value.items()}
    if kind is memoryview:
        return value.tobytes()
    if isinstance(value, dict | list | set | bytearray) or hasattr(value, "tolist"):
        return copy.deepcopy(value)
    return value


def _is_same(value: Any, original: Any) -> bool:
    """Whether a snapshot of `original` is unchanged. It shares all but its containers with it."""
    if value is original:
        return True
    kind = type(value)
    if kind is not type(original) or not (kind is dict or kind is list or kind is tuple):
        return False
    if len(value) != len(original):
        return False
    for key in value if kind is dict else range(len(value)):
        if (kind is dict and key not in original) or not _is_same(value[key], original[key]):
            return False
    return True

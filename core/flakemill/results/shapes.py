"""The types in a file of JSON Lines or CSV, found from all of its records.

A shape is plain data: one of the words in `ARROW_NAMES`, "any" for values that fit no one type, a list that
holds the shape of its items, or a dict of the shapes of its fields.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from flakemill.errors import FormatError
from flakemill.formats.compression import read_chunks

Shape = Any

ARROW_NAMES = {
    "null": "null",
    "bool": "bool",
    "int": "int64",
    "long": "int64",  # too large for a float to hold exactly
    "float": "float64",
    "date": "string",  # text that Arrow takes for a time, unless it is told otherwise
    "string": "string",
}
_WIDER = {("int", "long"): "long", ("float", "int"): "float", ("date", "string"): "string"}
_MOST_FIELDS = 1000  # an object with more keys than this is a map
_DATE = re.compile(r"^\d{4}-\d\d-\d\d([ T]\d\d(:\d\d(:\d\d)?)?(Z|[-+]\d\d(:?\d\d)?)?)?$")
_INT = Annotated[int, Meta(ge=-(2**53), le=2**53)]
_PYTHON_TYPES: dict[str, Any] = {
    "null": None,
    "bool": bool,
    "int": _INT,
    "long": Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)],
    "float": _INT | float,
    "date": Annotated[str, Meta(pattern=_DATE.pattern)],
    "string": str,
    "any": Any,
}
_CELL = re.compile(
    r"(?P<int>0|-?[1-9]\d{0,14})|(?P<long>-?[1-9]\d{15,17})|(?P<bool>[Tt]rue|[Ff]alse)"
    r"|(?P<float>|-?(0|[1-9]\d*)(\.\d+|(\.\d+)?[eE][-+]?\d+))"
)


class Survey(NamedTuple):
    shape: Shape
    is_late: bool  # whether the start of the file has another shape
    block: int  # a number of bytes that holds any of its lines


def joined(a: Shape, b: Shape) -> Shape:
    """The narrowest shape that holds both."""
    if a == b or b == "null":
        return a
    if a == "null":
        return b
    if isinstance(a, dict) and isinstance(b, dict):
        fields = a | {name: joined(a.get(name, "null"), shape) for name, shape in b.items()}
        return fields if len(fields) <= _MOST_FIELDS else "any"
    if isinstance(a, list) and isinstance(b, list):
        return [joined(a[0], b[0])]
    return _WIDER.get((min(a, b), max(a, b)), "any") if isinstance(a, str) and isinstance(b, str) else "any"


def _shape_of(value: object) -> Shape:
    if isinstance(value, dict):
        return {name: _shape_of(item) for name, item in value.items()}
    if isinstance(value, list):
        return [reduce(joined, map(_shape_of, value), "null")]
    if isinstance(value, str):
        return "date" if _DATE.match(value) else "string"
    if type(value) is int:
        return "int" if abs(value) <= 2**53 else "long" if -(2**63) <= value < 2**63 else "any"
    return "null" if value is None else type(value).__name__


def _python_type(shape: Shape) -> Any:
    """A type by which msgspec accepts what the shape holds, and nothing else."""
    if isinstance(shape, str):
        return _PYTHON_TYPES[shape] if shape in ("null", "any") else _PYTHON_TYPES[shape] | None
    if isinstance(shape, list):
        return list[_python_type(shape[0])] | None  # type: ignore[misc]
    names = {f"field{number}": name for number, name in enumerate(shape)}
    fields = [(field, _python_type(shape[name]), None) for field, name in names.items()]
    return msgspec.defstruct("Fields", fields, rename=names, forbid_unknown_fields=True, gc=False) | None


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    started: list[bytes] = []
    for chunk in chunks:
        lines, end, rest = chunk.rpartition(b"\n")
        if end:
            yield b"".join([*started, lines])
            started.clear()
        started.append(rest)
    yield b"".join(started)


def survey_json_lines(path: Path) -> Survey | None:
    """None unless it holds an object on each line, in UTF-8.

    msgspec checks each block against the shape so far. Only a block that widens it is looked at in Python.
    """
    shape: Shape = {}
    decoder, is_late, block = msgspec.json.Decoder(_python_type(shape)), False, 0
    try:
        for lines in _whole_lines(read_chunks(path)):
            try:
                decoder.decode_lines(lines)
            except msgspec.DecodeError:
                before = shape
                for line in filter(bytes.strip, lines.split(b"\n")):
                    shape = joined(shape, _shape_of(json.loads(line.decode())))
                is_late |= bool(before) and shape != before
                with suppress(ValueError):  # msgspec has no fields with quotes in their names
                    decoder = msgspec.json.Decoder(_python_type(shape))
            block = max(block, len(lines) + 2)
    except (ValueError, RecursionError):
        return None
    return Survey(shape, is_late, block) if isinstance(shape, dict) else None


def survey_csv(path: Path) -> Survey | None:
    """The types that a reader could give its columns without changing a value. An empty cell is a float."""
    from flakemill.records.reading import read_file

    def kind(cell: object) -> str:
        match = _CELL.fullmatch(str(cell or ""))
        return next(name for name, text in match.groupdict().items() if text is not None) if match else "any"

    shape: dict[str, str] = {}
    try:
        records = read_file(path)
        while rows := [record for _, record in islice(records, 1024)]:
            for name in rows[0]:
                if shape.get(name) != "any":
                    kinds = {kind(row.get(name)) for row in rows}
                    shape[name] = reduce(joined, kinds, shape.get(name, "null"))
    except FormatError:
        return None
    return Survey({name: "string" if it == "any" else it for name, it in shape.items()}, True, 0)

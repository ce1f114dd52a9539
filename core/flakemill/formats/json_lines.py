"""JSON Lines."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from flakemill.formats.json_documents import DECODER, explain, is_document, read_document, reject_kind
from flakemill.formats.names import Options, Selection
from flakemill.formats.text import TextFile, filled_lines
from flakemill.records.loops import parsed
from flakemill.records.stream import Record


def read_json(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    file = TextFile(path, options.encoding)
    return (read_document if is_document(file, options) else _read_lines)(file, options, selection)


def _fast_parser() -> Callable[[bytes], Any]:
    try:
        from flakemill.formats._long_lines import LineParser
    except ImportError:
        return _general_parser()
    return LineParser(_general_parser()).read_line


def _general_parser() -> Callable[[bytes], Any]:
    """msgspec gives the standard library's values, and refuses the rest (NaN, lone surrogates)."""
    try:
        from msgspec.json import Decoder
    except ImportError:
        return _parse
    return Decoder().decode


def _parse(line: bytes) -> Any:
    return DECODER.decode(line.decode())


def _read_lines(file: TextFile, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    def parse_slowly(number: int, line: bytes) -> Record | None:
        try:
            value = _parse(line.rstrip(b"\r\n"))
        except UnicodeDecodeError:
            options.reject(f"{file.path}, line {number}", "bad encoding", file.bad_byte(), number)
        except (ValueError, RecursionError) as error:
            column = f", column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
            options.reject(f"{file.path}, line {number}{column}", "bad JSON", explain(error), number)
        else:
            if type(value) is dict:
                return value
            reject_kind(options, f"{file.path}, line {number}", value, number)
        return None

    return parsed(filled_lines(file, selection), _fast_parser(), parse_slowly)

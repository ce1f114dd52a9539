"""JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec

from flakemill.formats._long_lines import LineParser
from flakemill.formats.json_documents import DECODER, explain, is_document, read_document, reject_kind
from flakemill.formats.names import Options, Record, Selection
from flakemill.formats.text import TextFile, filled_lines


def read_json(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    file = TextFile(path, options.encoding, options.guessed)
    return (read_document if is_document(file, options) else _read_lines)(file, options, selection)


def _read_lines(file: TextFile, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    def parse_slowly(number: int, line: bytes) -> Record | None:
        try:
            value = DECODER.decode(line.rstrip(b"\r\n").decode())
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

    # msgspec gives the standard library's values, and refuses the rest (NaN, lone surrogates).
    parse = LineParser(msgspec.json.Decoder().decode).read_line

    def one_by_one(lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Record]]:
        for number, line in lines:
            try:
                record = parse(line)
            except Exception:
                record = None
            if type(record) is dict or (record := parse_slowly(number, line)) is not None:
                yield number, record

    def in_bulk() -> Iterator[Iterable[tuple[int, Record]]]:
        first = 1
        for lines in file.batches():
            try:
                records = list(map(parse, lines))
            except Exception:
                records = []
            if set(map(type, records)) == {dict}:
                yield enumerate(records, first)
            else:
                yield one_by_one(filled_lines(enumerate(lines, first), selection))
            first += len(lines)

    is_whole = selection == Selection()
    return (
        chain.from_iterable(in_bulk())
        if is_whole
        else one_by_one(filled_lines(enumerate(file.lines(), 1), selection))
    )

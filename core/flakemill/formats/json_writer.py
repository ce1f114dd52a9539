"""Records as JSON Lines, spelt as the standard library spells them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from flakemill.errors import InvalidTypeError
from flakemill.formats.arrow_types.plain_values import as_json
from flakemill.formats.batch import Batch
from flakemill.formats.sized_files import write_pieces
from flakemill.formats.values import is_plain_json

_STANDARD = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_json)
_FAST = msgspec.json.Encoder()


def spelt(record: Mapping[str, Any]) -> bytes:
    if is_plain_json(record):
        with suppress(ValueError, OverflowError):
            return _FAST.encode(record)
    # Only a lone surrogate fails, and Python's escape for one is JSON's too.
    return _STANDARD.encode(dict(record)).encode(errors="backslashreplace")


class JsonLinesWriter:
    def __init__(self, path: Path) -> None:
        self._path = path

    def convert(self, batch: Batch, numbers: Sequence[int]) -> bytes:
        if is_plain_json(batch.records()):
            with suppress(ValueError, OverflowError):
                return _FAST.encode_lines(batch.records())
        lines = []
        for number, record in zip(numbers, batch.records(), strict=True):
            try:
                lines.append(spelt(record) + b"\n")
            except (TypeError, ValueError, RecursionError) as error:
                raise InvalidTypeError(f"{self._path}: record {number}: {error}") from None
        return b"".join(lines)

    def write(self, files: Iterator[BinaryIO], converted: Iterable[bytes], max_bytes: int | None) -> None:
        if max_bytes:
            converted = (line for lines in converted for line in lines.splitlines(keepends=True))
        write_pieces(files, self._path, iter(converted), max_bytes)

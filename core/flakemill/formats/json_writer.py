"""Records as JSON Lines, spelt as the standard library spells them."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from flakemill.errors import InvalidTypeError
from flakemill.formats._values import is_plain_json
from flakemill.formats.arrow_types.plain_values import as_json
from flakemill.formats.batch import Batch
from flakemill.formats.compression import compressing

_STANDARD = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_json)
_FAST = msgspec.json.Encoder()


def spelt(record: Mapping[str, Any]) -> bytes:
    if is_plain_json(record):
        with suppress(ValueError, OverflowError):
            return _FAST.encode(record)
    # Only a lone surrogate fails, and Python's escape for one is JSON's too.
    return _STANDARD.encode(dict(record)).encode(errors="backslashreplace")


def write_lines(file: BinaryIO, path: Path, batches: Iterable[Batch]) -> None:
    """Write the batches to `file`, compressed as the name `path` says."""
    written = 0
    with compressing(file, path) as output:
        for batch in batches:
            output.write(_lines(batch.records(), path, written))
            written += len(batch)


def _lines(records: list[Any], path: Path, before: int) -> bytes:
    if is_plain_json(records):
        with suppress(ValueError, OverflowError):
            return _FAST.encode_lines(records)
    lines = []
    for number, record in enumerate(records, before + 1):
        try:
            lines.append(spelt(record) + b"\n")
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidTypeError(f"{path}: record {number}: {error}") from None
    return b"".join(lines)

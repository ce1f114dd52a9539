"""`write_records`."""

import datetime
import decimal
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from flakemill._files import StrPath, atomic_write
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.counts import Tally
from flakemill.records.formats.compression import compressing
from flakemill.records.formats.names import COMPRESSIONS, format_of
from flakemill.records.spool import Spool
from flakemill.records.stream import Record, check_records

_ADVICE: dict[type, str] = {bytes: "Decode it, or write Parquet.", set: "Make it a sorted list."}
_ALIKE = frozenset({str, int, bool, type(None)})
_BATCH_ROWS = 256
_ROW_GROUP_BYTES = 1 << 25


def write_records(path: StrPath, records: Iterable[Mapping[str, Any]]) -> int:
    """Write JSON Lines or Parquet, as the name says, and return the number of records.

    The file appears only when it is complete, and the same records give the same bytes.
    """
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InvalidTypeError(
            f"write_records takes the path first, then the records; got {type(path).__name__}."
        )
    check_records(records, "records")
    target, format = Path(path).expanduser(), format_of(path)
    if format != "jsonl" and (format != "parquet" or target.suffix.lower() in COMPRESSIONS):
        raise InvalidValueError(f"{path} must end in .parquet or .jsonl (also .jsonl.gz, .zst, .xz or .bz2).")
    if target.is_dir():
        raise InvalidValueError(f"{path} is a folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target) as file:
        count = (_write_lines if format == "jsonl" else _write_parquet)(
            file, target, _checked(records, target)
        )
    Tally("write_records").add(count=count)
    return count


def _checked(records: Iterable[Mapping[str, Any]], path: Path) -> Iterator[Record]:
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            advice = " split yields (name, record) pairs." if isinstance(record, tuple) else ""
            raise InvalidTypeError(f"{path}: record {number} is {type(record).__name__}, not a dict.{advice}")
        for name in record:
            if not isinstance(name, str):
                raise InvalidTypeError(
                    f"{path}: record {number} has the field {name!r}; names must be strings."
                )
        yield dict(record)


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    advice = _ADVICE.get(type(value), "Convert it.")
    raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}. {advice}")


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json)


def _write_lines(file: BinaryIO, path: Path, records: Iterator[Record]) -> int:
    encode, count = _fast_encoder(), 0
    with compressing(file, path) as output:
        for count, record in enumerate(records, 1):
            try:
                line = encode(record)
            except (TypeError, ValueError, RecursionError) as error:
                raise InvalidTypeError(f"{path}: record {count}: {error}") from None
            output.write(line + b"\n")
    return count


def _encode(value: Any) -> bytes:
    # Only a lone surrogate fails, and Python's escape for one is JSON's too.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def _fast_encoder() -> Callable[[Record], bytes]:
    """The same bytes as `_encode`: msgspec gets only the values that the two spell alike, so no floats."""
    try:
        from msgspec import Raw, json
    except ImportError:
        return _encode

    def encode(record: Record) -> bytes:
        fields = {
            name: value if type(value) in _ALIKE else Raw(_encode(value)) for name, value in record.items()
        }
        try:
            return json.encode(fields)
        except (TypeError, ValueError, OverflowError):
            return _encode(record)

    return encode


def _write_parquet(file: BinaryIO, path: Path, records: Iterator[Record]) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Two passes, because the last record may bring a new field, or the first value of one.
    with Spool(path.parent) as batches:
        schema, count = pa.schema([]), 0
        while batch := list(islice(records, _BATCH_ROWS)):
            for name in dict.fromkeys(name for record in batch for name in record):
                schema = _widened(schema, name, batch, f"{path}: records {count + 1} to {count + len(batch)}")
            batches.append(batch)
            count += len(batch)
        if count and not schema.names:
            raise InvalidValueError(f"{path}: Parquet cannot hold records that have no fields.")
        try:
            with pq.ParquetWriter(file, schema, compression="zstd") as writer:
                group, size = [], 0
                for batch in batches:
                    group.append(pa.RecordBatch.from_pylist(batch, schema))
                    size += group[-1].nbytes
                    if size >= _ROW_GROUP_BYTES:
                        writer.write_table(pa.Table.from_batches(group))
                        group, size = [], 0
                if group:
                    writer.write_table(pa.Table.from_batches(group))
        except (pa.ArrowException, OverflowError) as error:
            raise InvalidTypeError(
                f"{path}: Parquet cannot hold these records ({error}). Write .jsonl."
            ) from None
    return count


def _widened(schema: Any, name: str, batch: list[Record], place: str) -> Any:
    import pyarrow as pa

    try:
        values = [record.get(name) for record in batch]
        kinds = set(map(type, values))
        if set in kinds or {bool, float} <= kinds or {str, bytes} <= kinds:
            raise TypeError("Arrow would change these values")
        found = pa.schema([(name, pa.array(values).type)])
        return pa.unify_schemas([schema, found], promote_options="permissive")
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise InvalidTypeError(
            f"{place}: the field {name!r} fits no one Parquet type ({error}). Convert it, or write .jsonl."
        ) from None

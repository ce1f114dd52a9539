"""`write_records`."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from flakemill._files import StrPath, atomic_write
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.batching import batches, first_non_record, is_record
from flakemill.records.counts import Tally
from flakemill.records.formats.compression import COMPRESSIONS, compressing
from flakemill.records.formats.json_values import LineEncoder
from flakemill.records.formats.names import format_of
from flakemill.records.rows import Row
from flakemill.records.stream import check_records, rows_of, schema_of

_BLOCK = 1 << 17


def write_records(path: StrPath, records: Iterable[Mapping[str, Any]], *, schema: Any = None) -> int:
    """Write JSON Lines or Parquet, as the name says, and return the number of records.

    `schema`, an Arrow schema or `datasets` features, gives Parquet's types. The file appears only when it is
    complete, and the same records give the same bytes.
    """
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InvalidTypeError(
            f"write_records takes the path first, then the records; got {type(path).__name__}."
        )
    check_records(records, "records")
    target, format = Path(path).expanduser(), format_of(path)
    if format != "jsonl" and (format != "parquet" or target.suffix.lower() in COMPRESSIONS):
        raise InvalidValueError(f"{path} must end in .parquet or .jsonl (also .jsonl.gz, .zst, .xz or .bz2).")
    if format == "jsonl" and schema is not None:
        raise InvalidValueError(f"{path}: JSON Lines has no schema. Write .parquet, or leave out schema=.")
    if target.is_dir():
        raise InvalidValueError(f"{path} is a folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target) as file:
        if format == "jsonl":
            count = _write_lines(file, target, rows_of(records))
        else:
            from flakemill.records.formats.parquet_rows import write_rows

            checked = _checked_batches(rows_of(records), target)
            count = write_rows(file, target, checked, schema, lambda: schema_of(records))
    Tally("write_records").add(count=count)
    return count


def _refusal(record: Any, number: int, path: Path) -> InvalidTypeError:
    if not isinstance(record, Mapping):
        advice = " split yields (name, record) pairs." if isinstance(record, tuple) else ""
        return InvalidTypeError(f"{path}: record {number} is {type(record).__name__}, not a dict.{advice}")
    name = next(name for name in record if not isinstance(name, str))
    return InvalidTypeError(f"{path}: record {number} has the field {name!r}; names must be strings.")


def _checked_batches(rows: Iterator[Row], path: Path) -> Iterator[list[Row]]:
    count = 0
    for batch in batches(rows):
        if (place := first_non_record(batch)) >= 0:
            raise _refusal(batch[place].value(), count + place + 1, path)
        count += len(batch)
        yield batch


def _write_lines(file: BinaryIO, path: Path, rows: Iterator[Row]) -> int:
    encoder, count = LineEncoder(), 0
    lines, add_plain = encoder.lines, encoder.add_plain
    with compressing(file, path) as output:
        for count, record in enumerate(map(Row.value, rows), 1):
            if not add_plain(record):
                if not is_record(record):
                    raise _refusal(record, count, path)
                try:
                    encoder.add(record)
                except (TypeError, ValueError, RecursionError) as error:
                    raise InvalidTypeError(f"{path}: record {count}: {error}") from None
            if len(lines) >= _BLOCK:
                output.write(lines)
                lines.clear()
        output.write(lines)
    return count

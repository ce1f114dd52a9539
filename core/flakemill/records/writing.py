"""`write_records`."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from flakemill._files import StrPath, atomic_write
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.compression import COMPRESSIONS, compressing
from flakemill.formats.json_values import spelt, write_lines
from flakemill.formats.names import format_of
from flakemill.records.batching import is_record
from flakemill.records.counts import Tally
from flakemill.records.rows import Row
from flakemill.records.stream import check_records, non_record_error, rows_of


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
            from flakemill.formats.parquet_rows import write_rows

            count = write_rows(file, target, records, schema)
    Tally("write_records").add(count=count)
    return count


def _write_lines(file: BinaryIO, path: Path, rows: Iterator[Row]) -> int:
    def spell(number: int, record: Any) -> bytes:
        if not is_record(record):
            raise non_record_error(record, number, path)
        try:
            return spelt(record)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidTypeError(f"{path}: record {number}: {error}") from None

    with compressing(file, path) as output:
        return write_lines(map(Row.value, rows), output.write, spell)

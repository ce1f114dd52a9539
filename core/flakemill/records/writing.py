"""`write_records`."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from flakemill._files import StrPath, atomic_write
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.formats.compression import COMPRESSIONS
from flakemill.formats.json_writer import write_lines
from flakemill.formats.names import format_of
from flakemill.formats.webdataset import write_webdataset
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.script_records import check_records
from flakemill.records.stream import batches_of, schema_of


def write_records(path: StrPath, records: Iterable[Mapping[str, Any]], *, schema: Any = None) -> int:
    """Write JSON Lines, Parquet or WebDataset, as the name says, and return the number of records.

    `schema`, an Arrow schema or `datasets` features, gives Parquet's types. The file appears only when it is
    complete, and the same records give the same bytes.
    """
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InvalidTypeError(
            f"write_records takes the path first, then the records; got {type(path).__name__}."
        )
    check_records(records, "records")
    target, format = Path(path).expanduser(), format_of(path)
    if format not in ("jsonl", "webdataset") and (
        format != "parquet" or target.suffix.lower() in COMPRESSIONS
    ):
        raise InvalidValueError(
            f"{path} must end in .parquet, .tar or .jsonl (also .jsonl.gz, .zst, .xz or .bz2)."
        )
    if format != "parquet" and schema is not None:
        raise InvalidValueError(f"{path}: this format has no schema. Write .parquet, or leave out schema=.")
    if target.is_dir():
        raise InvalidValueError(f"{path} is a folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    count = 0

    def batches() -> Iterator[Batch]:
        nonlocal count
        for batch in batches_of(records):
            if (row := batch.first_non_record()) is not None:
                raise _non_record_error(batch.records()[row], count + row + 1, target)
            count += len(batch)
            yield batch

    with atomic_write(target) as file:
        if format == "jsonl":
            write_lines(file, target, batches())
        elif format == "webdataset":
            write_webdataset(file, target, batches())
        else:
            from flakemill.formats.parquet_rows import write_batches

            write_batches(file, target, batches(), schema, lambda: schema_of(records))
    OperationCounts("write_records").add("out", "", count)
    return count


def _non_record_error(record: Any, number: int, path: Path) -> InvalidTypeError:
    """For what cannot be written, as it is no mapping with strings for keys."""
    if not isinstance(record, Mapping):
        advice = " split yields (name, record) pairs." if isinstance(record, tuple) else ""
        return InvalidTypeError(f"{path}: record {number} is {type(record).__name__}, not a dict.{advice}")
    name = next(name for name in record if not isinstance(name, str))
    return InvalidTypeError(f"{path}: record {number} has the field {name!r}; names must be strings.")

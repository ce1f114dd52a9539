"""`write_records`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from flakemill._arguments import whole_number
from flakemill._files import StrPath
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.formats.compression import COMPRESSIONS
from flakemill.formats.json_writer import JsonLinesWriter
from flakemill.formats.names import format_of
from flakemill.formats.spool import Spool
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.output_files import OutputFiles
from flakemill.records.script_records import check_records
from flakemill.records.stream import Stream, batches_of, schema_of

_PART_BYTES = 256 << 20


class _Writer(Protocol):
    def convert(self, batch: Batch, numbers: Sequence[int]) -> Any:
        """The batch in a form that can be pickled. `numbers` are its records', for messages."""

    def write(self, files: Iterator[BinaryIO], converted: Iterable[Any], max_bytes: int | None) -> None:
        """Fill one file, and go on to the next whenever it has about `max_bytes`."""


def write_records(
    path: StrPath, records: Iterable[Any], *, schema: Any = None, max_bytes: int | None = None
) -> int:
    """Write JSON Lines, Parquet or WebDataset (`.tar`), as the name says, and return the number of records.

    With `{split}` in the path, the records are the `(name, record)` pairs that `split` yields, and each name
    gets its own files. `{part}` numbers files of about `max_bytes`, by default 256 MiB. `schema`, an Arrow
    schema or `datasets` features, gives Parquet's types. The files appear together, once all are complete,
    and the same records give the same bytes.
    """
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InvalidTypeError(
            f"write_records takes the path first, then the records; got {type(path).__name__}."
        )
    check_records(records, "records")
    output = OutputFiles(Path(path).expanduser())
    if output.has_parts:
        max_bytes = _PART_BYTES if max_bytes is None else whole_number(max_bytes, "max_bytes", least=1)
    elif max_bytes is not None:
        raise InvalidValueError(
            f'{path}: max_bytes needs {{part}} in the name, as in "data-{{part}}.parquet".'
        )
    writer, count = _writer_for(output, schema, records), 0

    def converted() -> Iterator[tuple[str, Any]]:
        nonlocal count
        for whole in batches_of(records):
            parts = _by_split(whole, count, output.path) if output.has_splits else {"": range(len(whole))}
            for name, rows in parts.items():
                batch, numbers = whole.take(rows), [count + 1 + row for row in rows]
                if (row := batch.first_non_record()) is not None:
                    raise _non_record_error(batch.records()[row], numbers[row], output.path)
                yield name, writer.convert(batch, numbers)
            count += len(whole)

    with output.together(), ExitStack() as spools:
        splits: dict[str, Any] = {"": (piece for _, piece in converted())}
        if output.has_splits:
            splits = {}
            for name, piece in converted():
                if name not in splits:
                    splits[name] = spools.enter_context(Spool(output.folder))
                splits[name].append(piece)
            # A part that no record fell into has a file too, so that every shard has the same ones.
            if isinstance(records, Stream) and records.counts["operation"] == "split":
                splits = dict.fromkeys(records.counts["parts"], ()) | splits
        for name, pieces in splits.items():
            writer.write(output.files_of(name), pieces, max_bytes)
    OperationCounts("write_records").add("out", "", count)
    return count


def _writer_for(output: OutputFiles, schema: Any, records: Iterable[Any]) -> _Writer:
    path, format = output.path, format_of(output.path)
    if format == "parquet" and path.suffix.lower() not in COMPRESSIONS:
        from flakemill.formats.parquet_rows import ParquetWriter  # which loads PyArrow

        return ParquetWriter(path, output.folder, schema, lambda: schema_of(records))
    if format not in ("jsonl", "webdataset"):
        raise InvalidValueError(
            f"{path} must end in .parquet, .tar or .jsonl (also .jsonl.gz, .zst, .xz or .bz2)."
        )
    if schema is not None:
        raise InvalidValueError(f"{path}: this format has no schema. Write .parquet, or leave out schema=.")
    if format == "jsonl":
        return JsonLinesWriter(path)
    from flakemill.formats.webdataset import WebDatasetWriter  # which loads tarfile

    return WebDatasetWriter(path)


def _by_split(batch: Batch, before: int, path: Path) -> Mapping[str, Sequence[int]]:
    """The rows of each name. The batch's pairs are replaced by their records."""
    rows: dict[str, list[int]] = {}
    pairs = batch.records()
    for row, pair in enumerate(pairs):
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str)):
            raise InvalidTypeError(
                f"{path}: {{split}} takes (name, record) pairs, as split yields them, but record "
                f"{before + row + 1} is {type(pair).__name__}."
            )
        rows.setdefault(pair[0], []).append(row)
        pairs[row] = pair[1]
    return rows


def _non_record_error(record: Any, number: int, path: Path) -> InvalidTypeError:
    """For what cannot be written, as it is no mapping with strings for keys."""
    if not isinstance(record, Mapping):
        advice = " For the pairs that split yields, put {split} in the name." * isinstance(record, tuple)
        return InvalidTypeError(f"{path}: record {number} is {type(record).__name__}, not a dict.{advice}")
    name = next(name for name in record if not isinstance(name, str))
    return InvalidTypeError(f"{path}: record {number} has the field {name!r}; names must be strings.")

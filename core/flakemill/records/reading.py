"""`read_records`, and the reader of one file that the loaders share with it."""

import json
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Literal

from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidValueError
from flakemill.formats.arrow_types.features import LabelCheck
from flakemill.formats.columnar import read_columnar
from flakemill.formats.delimited import read_table
from flakemill.formats.json_lines import read_json
from flakemill.formats.listing import find_data, share
from flakemill.formats.names import Options, Record, Selection, format_of
from flakemill.formats.origins import base_of, file_source
from flakemill.formats.partitions import DataFile
from flakemill.formats.text import read_text
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.file_batches import Reader, record_batches, table_batches
from flakemill.records.stream import Judging, Stream

_COLUMNAR = {"parquet", "arrow"}
_READERS: dict[str, Reader] = {
    "jsonl": read_json,
    "json": read_json,
    "csv": read_table,
    "tsv": read_table,
    "text": read_text,
    "parquet": read_columnar,
    "arrow": read_columnar,
}


def read_records(
    path: StrPath | Iterable[StrPath],
    *,
    format: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    shard: tuple[int, int] | None = None,
    split: str | None = None,
    config: str | None = None,
    records_at: str | None = None,
    quotes: bool | None = None,
) -> Stream[Record]:
    """Stream dicts from a file, a folder or a glob, in sorted order, or from a list of those.

    `format`, `encoding` and `delimiter` are found from each file unless given. `columns` names the columns
    of a table with no header. `on_error="skip"` counts bad records and goes on. `shard=(i, n)` reads part
    `i` of `n`; the parts together hold every record once. A folder with several splits or configurations
    needs `split` or `config`, each a name or "all". `records_at` is the key under which a JSON file keeps its
    records. `quotes` says whether quotation marks in a CSV or TSV file enclose fields, or are plain text.
    """
    if on_error not in ("raise", "skip"):
        raise InvalidValueError(f'on_error must be "raise" or "skip", not {on_error!r}.')
    if records_at is not None and not isinstance(records_at, str):
        raise InvalidValueError(f'records_at must be a key, such as "data", not {records_at!r}.')
    if quotes not in (None, True, False):
        raise InvalidValueError(f"quotes must be True or False, not {quotes!r}.")
    options = _checked_options(format, encoding, columns, delimiter)
    options = replace(options, records_at=records_at, quotes=quotes)
    files = find_data(path, format=format, split=split, config=config)
    for file in files:
        _format_for(file.path, options)
    index, count = _checked_shard(shard)
    # Resolved now, so that the stream stays with its build when the link `result` moves.
    settled = [replace(file, path=file.path.parent.resolve() / file.path.name) for file in files]
    return _stream_of(share(settled, index, count), options, on_error == "skip")


def read_found(files: Iterable[DataFile]) -> Stream[Record]:
    """Some of the files that `find_data` has given, with their partitions' columns."""
    return _stream_of([(file, (0, 1)) for file in files], Options(), skips=False)


def _stream_of(
    shares: list[tuple[DataFile, tuple[int, int]]], options: Options, skips: bool
) -> Stream[Record]:
    def run() -> Judging:
        labels = LabelCheck()
        for file, part in shares:
            for verdicts in _file_verdicts(file, part, options, skips):
                labels.add(verdicts.batch.schema, str(file.path))
                yield verdicts

    return Stream(run, OperationCounts("read_records"))


def _file_verdicts(file: DataFile, part: tuple[int, int], options: Options, skips: bool) -> Judging:
    given = {name: value for name, value in asdict(options).items() if value is not None}
    format = _format_for(file.path, options)
    is_columnar = format in _COLUMNAR
    source = file_source(file.path, json.dumps(given) if given else None, "row" if is_columnar else "line")
    read = table_batches if is_columnar else partial(record_batches, _READERS[format])
    for verdicts in read(file, replace(options, format=format), Selection(*part), base_of(source), skips):
        verdicts.pass_key = f"{source.identity:016x} {part[0]}/{part[1]}"
        yield verdicts


def read_file(
    path: StrPath, options: Options | None = None, *, part: tuple[int, int] = (0, 1), after: int = 0
) -> Iterator[tuple[int, Record]]:
    """One file's records, each with its line, or its row where a format has no lines.

    `part=(i, n)` takes every nth record. The numbers rise, and `after` resumes past one of them.
    """
    options = options or Options()
    format = _format_for(path, options)
    records = _READERS[format](Path(path), replace(options, format=format), Selection(*part, after))
    return ((position, record) for position, record in records if not isinstance(record, str))


def _format_for(path: StrPath, options: Options) -> str:
    format = options.format or format_of(path)
    if format is None:
        raise FormatError(
            f"The name of {path} does not tell its format. Pass format=: {', '.join(_READERS)}."
        )
    if format == "text" and not options.format and options.delimiter:
        return "csv"
    if options.records_at is not None and format not in ("json", "jsonl"):
        raise InvalidValueError(f"records_at= names a key in a JSON file, but {path} is not one.")
    if options.columns and format not in ("csv", "tsv", "text"):
        raise InvalidValueError(
            f"columns= names the columns of a file with no header, but {path} has its own."
        )
    return format


def _checked_options(
    format: str | None, encoding: str | None, columns: Sequence[str] | None, delimiter: str | None
) -> Options:
    if format not in (None, *_READERS):
        raise InvalidValueError(f"format must be one of {', '.join(_READERS)}, not {format!r}.")
    if encoding is not None:
        try:
            "a".encode(encoding)
        except (LookupError, TypeError, ValueError):
            raise InvalidValueError(
                f'encoding={encoding!r} is unknown. Examples: "utf-8", "cp1252".'
            ) from None
    if delimiter is not None and not (
        isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n'
    ):
        raise InvalidValueError(f'delimiter must be one character, such as ";" or "\\t", not {delimiter!r}.')
    if columns is None:
        return Options(format, encoding, None, delimiter)
    names = tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str | set) else ()
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InvalidValueError(f"columns must be a list of different names, not {columns!r}.")
    return Options(format, encoding, names, delimiter)


def _checked_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    try:
        index, count = map(operator.index, (0, 1) if shard is None else shard)
    except (TypeError, ValueError):
        index = count = 0
    if not 0 <= index < count:
        raise InvalidValueError(f"shard must be two integers (i, n) with 0 <= i < n, not {shard!r}.")
    return index, count

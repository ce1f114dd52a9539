"""`read_records`, and the reader of one file that the loaders share with it."""

import json
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal, cast

from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidValueError
from flakemill.formats.columnar import read_columnar, read_tables
from flakemill.formats.delimited import read_table
from flakemill.formats.json_lines import read_json
from flakemill.formats.listing import find_data, share
from flakemill.formats.names import Options, Selection, format_of
from flakemill.formats.partitions import DataFile
from flakemill.formats.text import read_text
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows, file_rows, joined
from flakemill.records.rows import Source
from flakemill.records.spans import Span, Spans
from flakemill.records.stream import Record, Stream

_COLUMNAR = {"parquet", "arrow"}
_READERS = {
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
    formats = {_format_for(file.path, options) for file in files}
    index, count = _checked_shard(shard)
    _refuse_second_split([file.path for file in files], index, count)
    # Resolved now, so that the stream stays with its build when the link `result` moves.
    settled = [replace(file, path=file.path.parent.resolve() / file.path.name) for file in files]
    shares = share(settled, index, count)

    def pieces(tally: Tally) -> Iterator[Rows | Span]:
        for file, part in shares:
            yield from _pieces(file, part, options, tally, on_error == "skip")

    def run(tally: Tally) -> Rows:
        return joined(it.rows(tally.meter()) if isinstance(it, Span) else it for it in pieces(tally))

    def in_spans(tally: Tally) -> Spans:
        for span in cast(Spans, pieces(tally)):
            tally.meter().add_all(span.visit(), len(span.indices))
            yield span

    return Stream(run, Tally("read_records"), in_spans=in_spans if formats <= _COLUMNAR else None)


def _pieces(
    file: DataFile, part: tuple[int, int], options: Options, tally: Tally, skips: bool
) -> Iterator[Rows | Span]:
    given = {name: value for name, value in asdict(options).items() if value is not None}
    source = Source(file.path, json.dumps(given) if given else None)
    tally.begin(f"{source.identity:016x} {part[0]}/{part[1]}")

    def skip(reason: str, position: int) -> None:
        tally.meter("dropped", reason).drop(source.row(None, position))

    options = replace(options, format=_format_for(file.path, options), skipped=skip if skips else None)
    if options.format in _COLUMNAR:
        for positions, chunk in read_tables(file.path, options, Selection(*part), file.partition):
            source.schema = chunk.table.schema
            tally.schema = tally.schema or source.schema
            yield Span.whole(source, chunk, positions)
        return
    records = _READERS[str(options.format)](file.path, options, Selection(*part))
    if file.partition:
        records = ((position, record | file.partition | record) for position, record in records)
    yield file_rows(records, source, tally.meter())


def read_file(
    path: StrPath, options: Options | None = None, *, part: tuple[int, int] = (0, 1), after: int = 0
) -> Iterator[tuple[int, Record]]:
    """One file's records, each with its line, or its row where a format has no lines.

    `part=(i, n)` takes every nth record. The numbers rise, and `after` resumes past one of them.
    """
    options = options or Options()
    format = _format_for(path, options)
    return _READERS[format](Path(path), replace(options, format=format), Selection(*part, after))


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


def _refuse_second_split(files: Sequence[Path], index: int, count: int) -> None:
    """Down a chain of numbered shards, the usual `shard=($shard, $shards)` would silently drop rows."""
    if count == 1 or os.environ.get("FLAKEMILL_DATASET_PART") != f"{index}/{count}":
        return
    if any(file.absolute().is_relative_to(os.environ["dataset"]) for file in files):
        raise InvalidValueError(
            f"$dataset is already part {index} of {count}, as `src.from` is sharded too, so "
            f"shard=({index}, {count}) would lose rows. Leave out shard=. To divide the part further, "
            'declare shards = "files", which follows the same parts.'
        )

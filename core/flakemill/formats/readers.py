"""The reader of each format, and checking the options that a script gives them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidValueError
from flakemill.formats.columnar import read_columnar
from flakemill.formats.delimited import read_table
from flakemill.formats.json_lines import read_json
from flakemill.formats.names import Options, Record, Selection, format_of
from flakemill.formats.text import read_text
from flakemill.formats.warc import read_warc
from flakemill.formats.webdataset import read_webdataset
from flakemill.formats.whole_files import read_whole_file
from flakemill.formats.workbooks import read_workbook

# It yields records with their positions. A str in place of a record is the reason for which that is dropped.
Reader = Callable[[Path, Options, Selection], Iterator[tuple[int, Record | str]]]

READERS: dict[str, Reader] = {
    "jsonl": read_json,
    "json": read_json,
    "csv": read_table,
    "tsv": read_table,
    "text": read_text,
    "parquet": read_columnar,
    "arrow": read_columnar,
    "excel": read_workbook,
    "warc": read_warc,
    "webdataset": read_webdataset,
    "files": read_whole_file,
}


def unit_of(format: str | None) -> str:
    """What a position counts."""
    if format in ("warc", "webdataset", "files"):
        return "record"
    return "row" if format in ("parquet", "arrow", "excel") else "line"


def format_for(path: StrPath, options: Options) -> str:
    format = options.format or format_of(path)
    if format is None:
        raise FormatError(f"The name of {path} does not tell its format. Pass format=: {', '.join(READERS)}.")
    if format == "text" and not options.format and options.delimiter:
        return "csv"
    if options.records_at is not None and format not in ("json", "jsonl"):
        raise InvalidValueError(f"records_at= names a key in a JSON file, but {path} is not one.")
    if options.sheet is not None and format != "excel":
        raise InvalidValueError(f"sheet= names a sheet of a workbook, but {path} is not one.")
    if options.columns and format not in ("csv", "tsv", "text", "excel"):
        raise InvalidValueError(
            f"columns= names the columns of a file with no header, but {path} has its own."
        )
    return format


def checked(options: Options) -> Options:
    if options.format not in (None, *READERS):
        raise InvalidValueError(f"format must be one of {', '.join(READERS)}, not {options.format!r}.")
    if options.encoding is not None:
        try:
            "a".encode(options.encoding)
        except (LookupError, TypeError, ValueError):
            raise InvalidValueError(
                f'encoding={options.encoding!r} is unknown. Examples: "utf-8", "cp1252".'
            ) from None
    delimiter, columns = options.delimiter, options.columns
    if delimiter is not None and not (
        isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n'
    ):
        raise InvalidValueError(f'delimiter must be one character, such as ";" or "\\t", not {delimiter!r}.')
    for option, value in ("records_at", options.records_at), ("sheet", options.sheet):
        if value is not None and not isinstance(value, str):
            raise InvalidValueError(f'{option} must be a name, such as "data", not {value!r}.')
    if options.quotes not in (None, True, False):
        raise InvalidValueError(f"quotes must be True or False, not {options.quotes!r}.")
    if columns is None:
        return options
    names = tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str | set) else ()
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InvalidValueError(f"columns must be a list of different names, not {columns!r}.")
    return replace(options, columns=names)

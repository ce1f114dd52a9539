"""The reader of each format, and checking the options that a script gives them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidValueError
from flakemill.formats.names import Options, Record, Selection, format_of

# It yields records with their positions. A str in place of a record is the reason for which that is dropped.
Reader = Callable[[Path, Options, Selection], Iterator[tuple[int, Record | str]]]

# A module and its function. Each is loaded when it is needed, as every shard would pay for them all.
READERS = {
    "jsonl": ("json_lines", "read_json"),
    "json": ("json_lines", "read_json"),
    "csv": ("delimited", "read_table"),
    "tsv": ("delimited", "read_table"),
    "text": ("text", "read_text"),
    "parquet": ("columnar", "read_columnar"),
    "arrow": ("columnar", "read_columnar"),
    "excel": ("workbooks", "read_workbook"),
    "warc": ("warc", "read_warc"),
    "webdataset": ("webdataset", "read_webdataset"),
    "files": ("whole_files", "read_whole_file"),
}


def reader_of(format: str) -> Reader:
    module, function = READERS[format]
    reader: Reader = getattr(import_module(f"flakemill.formats.{module}"), function)
    return reader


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

"""The rows of each of a result's files, as Parquet or WebDataset, to be sorted into an export's splits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from flakemill.errors import FormatError
from flakemill.formats.listing import find_data
from flakemill.formats.names import data_names, format_of
from flakemill.formats.tables import ALL
from flakemill.formats.text import TextFile
from flakemill.host import output
from flakemill.host.inspection.array_datasets import batches_of, open_pickles
from flakemill.records import read_records, write_records
from flakemill.results.arrow_dataset import as_parquet
from flakemill.results.result import Result
from flakemill.tokenizers import BaseTokenizer


@dataclass(frozen=True)
class Piece:
    origin: str  # where its rows lie in the result
    path: Path
    split: str | None = None
    config: str | None = None
    is_default: bool = False  # of `config`
    constants: Mapping[str, object] = field(default_factory=dict)  # columns that only folder names hold

    @property
    def is_tar(self) -> bool:
        return self.path.suffix == ".tar"

    @cached_property
    def rows(self) -> int:
        return (
            sum(1 for _ in read_records(self.path)) if self.is_tar else pq.read_metadata(self.path).num_rows
        )

    @property
    def schema(self) -> Any:
        if self.is_tar:
            first = next(iter(read_records(self.path)), {})
            return pa.schema((name, pa.scalar(value).type) for name, value in first.items())
        schema = pq.read_schema(self.path)
        for name, value in self.constants.items():
            if name not in schema.names:
                schema = schema.append(pa.field(name, pa.scalar(value).type))
        return schema


def from_records(result: Result, spare: Iterator[Path], *, is_alone: bool) -> Iterator[Piece]:
    """`is_alone` says that the result has no data of another kind. `spare` gives names for new files."""
    names = data_names(result.files)
    may_keep_tars = is_alone
    # Beside other data, a .json or a .txt is more likely a report or a log, unless it names a split.
    is_alone &= all(format_of(name) in ("json", "text") for name in names)

    def is_data(name: str, split: str | None) -> bool:
        format = format_of(name)
        if format == "json" and _is_one_object(result.files[name]):  # such as test-metrics.json
            return False
        if format == "webdataset":  # or an archive of something else
            return bool(split) or _is_webdataset(result.files[name])
        return format not in ("json", "text") or bool(split) or is_alone

    splits = {name: table.split for table in result.tables for name in table.files}
    data = {name for name in names if is_data(name, splits.get(name))}
    # `datasets` decodes the images and sounds in WebDataset, but takes one format for a whole repository.
    keeps_tars = may_keep_tars and all(name.endswith(".tar") and "=" not in name for name in data)
    configs = {table.config: table.default for table in result.tables} or {None: False}
    for config, is_default in configs.items() if data else ():
        for file in find_data(result, split=ALL, config=config or "default"):
            if (name := file.path.relative_to(file.root).as_posix()) in data:
                path = file.path if keeps_tars else _as_parquet(file.path, next(spare))
                yield Piece(name, path, file.split, config, is_default, file.partition)


def _is_webdataset(path: Path) -> bool:
    try:
        next(iter(read_records(path)), None)
    except FormatError:
        return False
    return True


def _is_one_object(path: Path) -> bool:
    first = next((line.strip() for line in TextFile(path, None).lines() if line.strip()), b"")
    try:
        return first.startswith(b"{") and sum(1 for _ in read_records(path)) < 2
    except FormatError:  # settings, of which no part is a list of records
        return first.startswith(b"{")


def _as_parquet(source: Path, spare: Path) -> Path:
    if format_of(source) != "text":
        return as_parquet(source, spare)
    sum(1 for _ in read_records(source))  # which refuses what is not text
    # With the blank lines, as they may set documents apart.
    write_records(spare, ({"text": it.decode().rstrip("\r\n")} for it in TextFile(source, None).lines()))
    return spare


def from_pickles(result: Result, spare: Iterator[Path]) -> tuple[list[Piece], list[BaseTokenizer], set[str]]:
    """Also returns the tokenizers in them, and the names of the pickles that all these stand for in full."""
    pieces, tokenizers, converted = [], [], set()
    for opened in open_pickles(result):
        tokenizers += opened.tokenizers
        for origin, split, columns in opened.datasets:
            pieces.append(Piece(origin, next(spare), split))
            batches = batches_of(columns)
            with pq.ParquetWriter(pieces[-1].path, (first := next(batches)).schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
        if opened.has_more:
            output.note(
                f"{opened.name} holds more than datasets and tokenizers, so it goes along as a pickle."
            )
        else:
            converted.add(opened.name)
    return pieces, tokenizers, converted

"""The rows of a result's files, each file's as Parquet, to be sorted into an export's splits."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flakemill.errors import FlakemillError, FormatError
from flakemill.formats.compression import compression_of
from flakemill.formats.listing import find_data
from flakemill.formats.names import data_names, format_of
from flakemill.formats.tables import ALL
from flakemill.formats.text import TextFile
from flakemill.host import output
from flakemill.host.inspection.pickle_trial import require_safe_to_open
from flakemill.loading import TensorDataset
from flakemill.records import read_records, write_records
from flakemill.results import pickles
from flakemill.results.contents import parts
from flakemill.results.result import Result
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens import TokenArray

_VALUES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Piece:
    origin: str  # where its rows lie in the result
    path: Path
    split: str | None = None
    config: str | None = None
    is_default: bool = False  # of `config`
    constants: Mapping[str, object] = field(default_factory=dict)  # columns that only folder names hold

    @property
    def rows(self) -> int:
        return int(pq.read_metadata(self.path).num_rows)

    @property
    def schema(self) -> Any:
        schema = pq.read_schema(self.path)
        for name, value in self.constants.items():
            if name not in schema.names:
                schema = schema.append(pa.field(name, pa.scalar(value).type))
        return schema


def from_records(result: Result, spare: Iterator[Path], *, is_alone: bool) -> Iterator[Piece]:
    """`is_alone` says that the result has no data of another kind. `spare` gives names for new files."""
    names = data_names(result.files)
    # Beside other data, a .json or a .txt is more likely a report or a log, unless it names a split.
    is_alone &= all(format_of(name) in ("json", "text") for name in names)

    def is_data(name: str, split: str | None) -> bool:
        format = format_of(name)
        if format == "json" and _is_one_object(result.files[name]):  # such as test-metrics.json
            return False
        return format not in ("json", "text") or bool(split) or is_alone

    splits = {name: table.split for table in result.tables for name in table.files}
    if not any(is_data(name, splits.get(name)) for name in names):
        return
    configs = {table.config: table.default for table in result.tables if table.config}
    for config, is_default in configs.items() or [(None, False)]:
        for file in find_data(result, split=ALL, config=config):
            name = file.path.relative_to(file.root).as_posix()
            if is_data(name, file.split):
                path = _as_parquet(file.path, name, spare)
                yield Piece(name, path, file.split, config, is_default, file.partition)


def _is_one_object(path: Path) -> bool:
    first = next((line.strip() for line in TextFile(path, None).lines() if line.strip()), b"")
    try:
        return first.startswith(b"{") and sum(1 for _ in read_records(path)) < 2
    except FormatError:  # settings, of which no part is a list of records
        return first.startswith(b"{")


def _as_parquet(source: Path, name: str, spare: Iterator[Path]) -> Path:
    try:
        if format_of(name) == "parquet" and not compression_of(source):
            metadata = pq.read_metadata(source)
            # Our reader finds more in those of pandas and Spark than Arrow does.
            if "arrow" in metadata.created_by and b"pandas" not in (metadata.metadata or ()):
                return source
        path = next(spare)
        write_records(path, _lines(source) if format_of(name) == "text" else read_records(source))
    except (FlakemillError, pa.ArrowException) as error:
        reason = re.sub(r"\S*/\d+\.parquet: |, or write \.jsonl", "", str(error).replace(str(source), name))
        raise FormatError(f"{name} cannot become Parquet: {reason}") from None
    return path


def _lines(path: Path) -> Iterator[dict[str, str]]:
    """Blank ones too, as they may set documents apart."""
    sum(1 for _ in read_records(path))  # which refuses what is not text
    return ({"text": line.decode().rstrip("\r\n")} for line in TextFile(path, None).lines())


def from_pickles(result: Result, spare: Iterator[Path]) -> tuple[list[Piece], list[BaseTokenizer], set[str]]:
    """Also returns the tokenizers in them, and the names of the pickles that all these stand for in full."""
    splits = {name: table.split for table in result.pickle_tables for name in table.files}
    pieces, tokenizers, converted = [], [], set()
    for name in dict.fromkeys([*splits, *(name for name in result.files if name.endswith(pickles.SUFFIXES))]):
        try:
            require_safe_to_open(result.files[name], whole=False)
            found = dict(parts(pickles.open_pickle(result.files[name], whole=False)))
        except FlakemillError:  # it is not safe to load
            found = {"": None}
        tables = {place: columns for place, part in found.items() if (columns := _columns(part))}
        own = [part for part in found.values() if isinstance(part, BaseTokenizer)]
        tokenizers += own
        for place, columns in tables.items():
            split = splits.get(name)
            if len(tables) > 1:  # as in {"train": …, "test": …}, or (train, test, tok)
                words = [f"part_{word}" if word.isdigit() else word for word in re.findall(r"\w+", place)]
                split = "_".join([split, *words] if split else words)
            pieces.append(Piece(f"{name}{place}", next(spare), split))
            _write_columns(columns, pieces[-1].path)
        if len(tables) + len(own) == len(found):
            converted.add(name)
        else:
            output.note(f"{name} holds more than datasets and tokenizers, so it goes along as a pickle.")
    return pieces, tokenizers, converted


def _columns(part: object) -> dict[str, Any]:
    if isinstance(part, TokenArray):
        return {"input_ids": part} | ({} if part.masks is None else {"loss_mask": part.masks})
    if isinstance(part, TensorDataset) and not any(map(_is_complex, part.columns)):
        return {f"column_{number}": column for number, column in enumerate(part.columns)}
    return {}


def _is_complex(column: Any) -> bool:
    """Parquet has no such numbers."""
    return isinstance(column, np.ndarray) and column.dtype.kind == "c"


def _write_columns(columns: dict[str, Any], path: Path) -> None:
    tables = _slices(columns)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _slices(columns: dict[str, Any]) -> Iterator[Any]:
    rows = len(next(iter(columns.values())))
    values = sum(
        len(column.ids) if isinstance(column, TokenArray) else column.size for column in columns.values()
    )
    step = max(1, rows * _VALUES_AT_ONCE // max(values, 1))
    for start in range(0, max(rows, 1), step):
        yield pa.table({name: _as_arrow(column[start : start + step]) for name, column in columns.items()})


def _as_arrow(column: Any) -> Any:
    if isinstance(column, TokenArray):
        # Signed, as PyTorch does little with unsigned integers. An id that does not fit is an error.
        return pa.ListArray.from_arrays(
            pa.array(column.offsets, pa.int32()), pa.array(column.ids, pa.int32())
        )
    array = pa.array(np.ascontiguousarray(column).reshape(-1))
    for axis in range(column.ndim - 1, 0, -1):
        offsets = np.arange(int(np.prod(column.shape[:axis])) + 1) * column.shape[axis]
        array = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array)
    return array

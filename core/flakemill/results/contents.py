"""What a file holds, as tables of records and tokenizers, whatever its format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from flakemill._pickling import Versioned
from flakemill._warnings import warn
from flakemill.formats.names import Options, Record, format_of
from flakemill.records.reading import read_file
from flakemill.results import pickles
from flakemill.tokenizers import BaseTokenizer, Tokenizer
from flakemill.tokens import TokenArray, files

TOKENIZER_FILE = re.compile(r".*tokenizer\.json|tok\.json")
MASK = "mask"  # the column of token files' loss masks, which is ragged like ids and holds none

# Fields of a record that hold token ids by convention.
_ID_FIELDS = {"ids", "input_ids", "token_ids", "tokens"}
# A container with more items than this is a table, and not a bundle of tables.
_BUNDLE_SIZE = 64
_BUNDLE_DEPTH = 3
_MOST_TABLES = 4096


@dataclass(frozen=True, eq=False)
class Ids:
    """One document's token ids, as opposed to any other row of numbers."""

    array: Any


@dataclass
class RowSource:
    """Rows, as `columns` of one length or, if there are none, as the records in the file at `path`."""

    name: str  # where it lies in a pickle, such as "[0]"
    unit: str
    columns: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None

    @property
    def length(self) -> int | None:
        return len(next(iter(self.columns.values()))) if self.columns else None

    def number(self, index: int) -> int:
        """Records count from 1, as an editor's lines do; the rest from 0, as Python indexes them."""
        return index + 1 if self.unit == "record" else index

    def row(self, index: int) -> Record:
        record = {
            name: Ids(column[index]) if isinstance(column, TokenArray) and name != MASK else column[index]
            for name, column in self.columns.items()
        }
        value = record.get("value")
        if len(record) == 1 and isinstance(value, dict) and value and all(type(key) is str for key in value):
            return with_ids(value)
        return record

    def records(self) -> Iterator[tuple[int | None, Record]]:
        """Each record, after its line if it has one."""
        if self.path is None:
            return ((None, self.row(index)) for index in range(self.length or 0))
        name, format = self.path.name, format_of(self.path)
        options = Options(
            records_at="" if format == "json" else None,  # no doubts about settings files
            guessed=lambda encoding: warn(f"{name} is not UTF-8, and was read as {encoding}."),
        )
        records = read_file(self.path, options)
        has_lines = self.unit == "record" and format != "json"
        return records if has_lines else ((None, record) for _, record in records)


@dataclass
class Content:
    tables: list[RowSource] = field(default_factory=list)
    tokenizers: dict[str, BaseTokenizer] = field(default_factory=dict)  # by where they lie in a pickle
    fingerprint: str | None = None  # of the tokenizer that made token files


def with_ids(record: Record) -> Record:
    def holds_ids(value: object) -> bool:
        return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)

    return {
        name: Ids(value) if name in _ID_FIELDS and holds_ids(value) else value
        for name, value in record.items()
    }


def open_content(path: Path, *, whole: bool = True) -> Content:
    """Empty for a file of no known format. Raises a FlakemillError for a damaged or refused one."""
    if path.suffix in pickles.SUFFIXES:
        return pickled_content(pickles.open_pickle(path, whole=whole))
    if prefix := files.token_prefix(path):
        pair = files.read_pair(prefix)
        columns = {"text": TokenArray.open(prefix)}
        if mask := files.read_mask(pair):
            columns[MASK] = TokenArray.open(mask.prefix)
        return Content([RowSource("", "document", columns)], fingerprint=pair.meta.get("tokenizer"))
    if TOKENIZER_FILE.fullmatch(path.name):
        return Content(tokenizers={"": Tokenizer(path)})
    if format := format_of(path):
        return Content([RowSource("", "row" if format in ("parquet", "arrow") else "record", path=path)])
    return Content()


def pickled_content(value: object) -> Content:
    content = Content()
    found = list(islice(parts(value), _MOST_TABLES + 1))
    for name, part in found if len(found) <= _MOST_TABLES else [("", value)]:
        if isinstance(part, BaseTokenizer):
            content.tokenizers[name] = part
        else:
            content.tables.append(_table(name, part))
    return content


def _children(value: object) -> list[tuple[object, Any]]:
    if not isinstance(value, dict | list | tuple) or len(value) > _BUNDLE_SIZE:
        return []
    return list(value.items() if isinstance(value, dict) else enumerate(value))


def _holds_our_objects(value: object, depth: int) -> bool:
    return depth > 0 and any(
        isinstance(child, Versioned) or _holds_our_objects(child, depth - 1) for _, child in _children(value)
    )


def parts(value: object, name: str = "", depth: int = _BUNDLE_DEPTH) -> Iterator[tuple[str, Any]]:
    """Take apart a bundle such as `(train, tok)` or `{"train": [...], "test": [...]}`."""
    children = _children(value) if depth else []
    has_tables = not isinstance(value, list) and any(
        isinstance(child, dict | list | np.ndarray) for _, child in children
    )
    if not has_tables and not _holds_our_objects(value, depth):
        yield name, value
        return
    for key, child in children:
        yield from parts(child, f"{name}[{key!r}]", depth - 1)


def _table(name: str, value: Any) -> RowSource:
    if isinstance(value, TokenArray):
        return RowSource(
            name, "document", {"text": value} | ({} if value.masks is None else {MASK: value.masks})
        )
    if columns := dataset_columns(value):
        return RowSource(name, "row", {f"column {number}": _plain(it) for number, it in enumerate(columns)})
    value = _plain(value)
    if isinstance(value, dict):
        return RowSource(name, "entry", {"key": list(value), "value": list(value.values())})
    if isinstance(value, set | frozenset):
        return RowSource(name, "item", {"value": sorted(value, key=repr)})
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return RowSource(name, "row", {"value": value})
    single: Sequence[Any] = [value]
    return RowSource(name, "value", {"value": single})


def dataset_columns(value: object) -> Sequence[Any]:
    """The columns of a `TensorDataset`, or a `TokenArray` as its own. Anything else has none."""
    if isinstance(value, TokenArray):
        return [value]
    return getattr(value, "columns", ()) if isinstance(value, Versioned) else ()


def _plain(value: Any) -> Any:
    """A `Tensor` as its array."""
    return value.numpy() if isinstance(value, Versioned) and hasattr(value, "numpy") else value

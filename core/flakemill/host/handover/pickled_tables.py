"""The datasets and tokenizers in a pickle, in forms that open without one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flakemill.errors import FlakemillError
from flakemill.host.inspection.pickle_trial import require_tame
from flakemill.loading import TensorDataset
from flakemill.results.pickles import open_pickle
from flakemill.results.tables import parts
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens import TokenArray

_VALUES_AT_ONCE = 1 << 21


class Unpickled(NamedTuple):
    tables: dict[str, dict[str, Any]]  # columns, by where they lie in the pickle
    tokenizers: dict[str, BaseTokenizer]
    is_all: bool


def unpickle(path: Path) -> Unpickled:
    try:
        require_tame(path, whole=False)
        found = dict(parts(open_pickle(path, whole=False)))
    except FlakemillError:  # it is not safe to load
        return Unpickled({}, {}, is_all=False)
    tables: dict[str, dict[str, Any]] = {}
    for place, part in found.items():
        if isinstance(part, TensorDataset) and not any(map(_is_complex, part.columns)):
            tables[place] = {f"column_{number}": column for number, column in enumerate(part.columns)}
        elif isinstance(part, TokenArray):
            tables[place] = {"input_ids": part} | ({} if part.masks is None else {"loss_mask": part.masks})
    tokenizers = {place: part for place, part in found.items() if isinstance(part, BaseTokenizer)}
    return Unpickled(tables, tokenizers, is_all=len(tables) + len(tokenizers) == len(found))


def _is_complex(column: Any) -> bool:
    """Parquet has no such numbers."""
    return isinstance(column, np.ndarray) and column.dtype.kind == "c"


def write_columns(columns: dict[str, Any], path: Path) -> None:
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

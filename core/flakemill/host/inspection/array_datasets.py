"""Pickled datasets and token files as Arrow tables."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from flakemill.errors import FlakemillError
from flakemill.host.inspection.pickle_trial import require_safe_to_open
from flakemill.results import pickles
from flakemill.results.contents import dataset_columns, parts
from flakemill.results.result import Result
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens import TokenArray

_VALUES_AT_ONCE = 1 << 21


class ArrayDataset(NamedTuple):
    origin: str  # its file and, in a pickle, its place there
    split: str | None
    columns: dict[str, Any]  # arrays, TokenArrays, and the documents' `id`


class OpenedPickle(NamedTuple):
    name: str
    datasets: list[ArrayDataset]
    tokenizers: list[BaseTokenizer]
    has_more: bool


def open_pickles(result: Result) -> Iterator[OpenedPickle]:
    splits = {name: table.split for table in result.pickle_tables for name in table.files}
    for name in dict.fromkeys([*splits, *(name for name in result.files if name.endswith(pickles.SUFFIXES))]):
        try:
            require_safe_to_open(result.files[name], whole=False)
            found = dict(parts(pickles.open_pickle(result.files[name], whole=False)))
        except FlakemillError:  # it is not safe to load
            found = {"": None}
        tables = {place: columns for place, part in found.items() if (columns := columns_of(part))}
        datasets = []
        for place, columns in tables.items():
            split = splits.get(name)
            if len(tables) > 1:  # as in {"train": …, "test": …}, or (train, test, tok)
                words = [f"part_{word}" if word.isdigit() else word for word in re.findall(r"\w+", place)]
                split = "_".join([split, *words] if split else words)
            datasets.append(ArrayDataset(name + place, split, columns))
        tokenizers = [part for part in found.values() if isinstance(part, BaseTokenizer)]
        yield OpenedPickle(name, datasets, tokenizers, len(datasets) + len(tokenizers) < len(found))


def columns_of(dataset: object) -> dict[str, Any]:
    """Empty unless it is a dataset that Arrow can hold, which has no complex numbers."""
    if isinstance(dataset, TokenArray):
        own = {"id": dataset.document_ids, "input_ids": dataset, "loss_mask": dataset.masks}
        return {name: column for name, column in own.items() if column is not None}
    columns = {f"column_{number}": column for number, column in enumerate(dataset_columns(dataset))}
    return (
        {} if any(isinstance(it, np.ndarray) and it.dtype.kind == "c" for it in columns.values()) else columns
    )


def batches_of(columns: dict[str, Any], *, shared: bool = False) -> Iterator[Any]:
    """At least one. With `shared`, token ids keep their type, and so are not copied."""
    rows = len(next(iter(columns.values())))
    values = sum(
        len(it.ids) if isinstance(it, TokenArray) else getattr(it, "size", 0) for it in columns.values()
    )
    step = max(1, rows * _VALUES_AT_ONCE // max(values, 1))
    is_numbered = all(type(id_) is not str for id_ in columns.get("id", ()))

    def as_arrow(name: str, start: int) -> Any:
        if name != "id":
            return _as_arrow(columns[name], start, start + step, shared)
        ids = columns[name][start : start + step]
        return (
            pa.array(list(ids), pa.int64())
            if is_numbered
            else pa.array([None if it is None else str(it) for it in ids], pa.string())
        )

    for start in range(0, max(rows, 1), step):
        yield pa.record_batch({name: as_arrow(name, start) for name in columns})


def _as_arrow(column: Any, start: int, stop: int, shared: bool) -> Any:
    if isinstance(column, TokenArray):
        bounds = column.offsets[start : stop + 1]
        # Signed, as PyTorch does little with unsigned integers. An id that does not fit is an error.
        ids = pa.array(column.ids[bounds[0] : bounds[-1]], None if shared else pa.int32())
        return pa.ListArray.from_arrays(pa.array(bounds - bounds[0], pa.int32()), ids)
    column = column[start:stop]
    array = pa.array(np.ascontiguousarray(column).reshape(-1))
    for axis in range(column.ndim - 1, 0, -1):
        offsets = np.arange(int(np.prod(column.shape[:axis])) + 1) * column.shape[axis]
        array = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array)
    return array

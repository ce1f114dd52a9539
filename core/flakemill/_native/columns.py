"""Finds the strings of an Arrow or `datasets` column in memory, so that the core can read them in place."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidTypeError, InvalidValueError

ROWS = 1 << 18  # at a time, which bounds the memory that the addresses take


class Strings(NamedTuple):
    """Where some rows' UTF-8 lies. It stays there as long as `owner` lives."""

    spans: NDArray[np.int64]  # a row of addresses and a row of sizes; the size of a null is -1
    owner: object


def column_strings(texts: Any, name: str) -> Iterator[Strings] | None:
    """The rows of `texts` in order, or None if it is not a column."""
    # A library that is not loaded cannot have made the object.
    arrow, datasets = sys.modules.get("pyarrow"), sys.modules.get("datasets")
    if arrow and isinstance(texts, arrow.Array | arrow.ChunkedArray):
        return _in_order(texts, name)
    if datasets and hasattr(datasets, "Column") and isinstance(texts, datasets.Column):
        dataset = texts.source
        # Other columns, nested or transformed, are iterated like any sequence.
        if isinstance(dataset, datasets.Dataset) and dataset.format["type"] != "custom":
            column = dataset.data.column(texts.column_name)
            # Set by select, filter and shuffle. There is no public way to it short of copying the rows.
            if dataset._indices is None:
                return _in_order(column, name)
            return _selected(column, dataset._indices.column(0).to_numpy(), name)
    return None


def _in_order(column: Any, name: str) -> Iterator[Strings]:
    for chunk in getattr(column, "chunks", [column]):
        for start in range(0, len(chunk), ROWS):
            yield Strings(_spans(chunk.slice(start, ROWS), name), chunk)


def _selected(column: Any, rows: NDArray[Any], name: str) -> Iterator[Strings]:
    if len(rows):
        spans = np.concatenate([strings.spans for strings in _in_order(column, name)], axis=1)
        yield Strings(spans.take(rows.astype(np.int64), axis=1), column)


def _spans(array: Any, name: str) -> NDArray[np.int64]:
    import pyarrow as pa

    spans = np.zeros((2, len(array)), np.int64)
    if array.null_count == len(array):
        spans[1] = -1
        return spans
    kind = array.type
    present = _present(array)
    if pa.types.is_dictionary(kind):
        codes = _buffer(array.indices, kind.index_type.to_pandas_dtype(), len(array))
        codes = np.where(present, codes, 0).astype(np.int64)
        _check(0 <= codes.min() <= codes.max() < len(array.dictionary), name)
        spans = _spans(array.dictionary, name).take(codes, axis=1)
    elif kind in (pa.string(), pa.large_string()):
        offsets = _buffer(array, np.int32 if kind == pa.string() else np.int64, len(array) + 1)
        data = array.buffers()[2] or pa.py_buffer(b"")
        spans[0] = offsets[:-1]
        spans[1] = offsets[1:]
        _check(offsets.min() >= 0 and offsets[-1] <= data.size, name)
        spans[1] -= spans[0]
        spans[0] += data.address
        _check(spans[1].min() >= 0, name)
    elif str(kind) == "string_view":
        _fill_from_views(spans, array, present, name)
    else:
        raise InvalidTypeError(f"{name} is a column of {kind}, not of strings")
    if array.null_count:
        spans[1, ~present] = -1
    return spans


def _fill_from_views(spans: NDArray[np.int64], array: Any, present: NDArray[np.bool_], name: str) -> None:
    """A view is 16 bytes: a size, then up to 12 bytes of text, or else a prefix, a buffer and an offset."""
    _, views, *buffers = array.buffers()
    size, _, which, start = _buffer(array, np.dtype((np.int32, 4)), len(array)).T.astype(np.int64)
    spans[0] = views.address + 16 * (array.offset + np.arange(len(array))) + 4
    spans[1] = size
    _check((size[present] >= 0).all(), name)
    far = present & (size > 12)
    size, which, start = size[far], which[far], start[far]
    _check(((which >= 0) & (which < len(buffers)) & (start >= 0)).all(), name)
    _check((start + size <= np.array([buffer.size for buffer in buffers], np.int64)[which]).all(), name)
    spans[0, far] = np.array([buffer.address for buffer in buffers], np.int64)[which] + start


def _buffer(array: Any, dtype: Any, count: int) -> NDArray[Any]:
    return np.frombuffer(array.buffers()[1], dtype, count, array.offset * np.dtype(dtype).itemsize)


def _present(array: Any) -> NDArray[np.bool_]:
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    return np.asarray(array.is_valid())


def _check(sound: object, name: str) -> None:
    if not sound:
        raise InvalidValueError(f"{name} is a damaged Arrow column: it points outside its own data")

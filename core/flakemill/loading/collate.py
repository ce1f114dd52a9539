"""Turns rows into padded batches."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.loading.padding import Padding, field_names, fields
from flakemill.loading.tensor import Tensor
from flakemill.loading.tensor_dataset import Column
from flakemill.tokens import TokenArray

Integers = NDArray[np.int64]


def column_gatherer(columns: Sequence[Column], padding: Padding) -> Callable[[Integers], tuple[Tensor, ...]]:
    """A function from row numbers to a batch. All that can be decided once is decided here."""
    names = [str(number) for number in range(len(columns))]
    padding.refuse_other_fields(names)
    readers = [_reader(column, name, padding) for name, column in zip(names, columns, strict=True)]
    if padding.return_lengths:
        ragged = [column for column in columns if isinstance(column, TokenArray)]
        readers += [partial(_lengths, column.offsets, padding.max_length) for column in ragged]
    return lambda rows: tuple([Tensor(read(rows)) for read in readers])


def _reader(column: Column, name: str, padding: Padding) -> Callable[[Integers], NDArray[Any]]:
    if isinstance(column, TokenArray):
        pad_id = padding.by_field.get(name, column.pad_id)
        if pad_id is None and _differ(_lengths(column.offsets, padding.max_length, slice(None))):
            pad_id = _needed_pad_id(padding, name, f"column {name}")
        return partial(_padded, np.ascontiguousarray(column.ids), column.offsets, padding.max_length, pad_id)
    # `take` is the faster, but would first copy all of an array that has gaps.
    read = (
        partial(column.take, axis=0)
        if column.flags.c_contiguous and column.flags.aligned
        else column.__getitem__
    )
    dtype = _batch_dtype(column.dtype)
    return read if dtype == column.dtype else lambda rows: read(rows).astype(dtype)


def _batch_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """uint16 and uint32 are how ids are stored, and frameworks cannot index with them."""
    return np.dtype(np.int64) if dtype.kind == "u" and dtype.itemsize in (2, 4) else dtype.newbyteorder("=")


def _lengths(offsets: Integers, max_length: int | None, rows: Integers | slice) -> Integers:
    lengths = offsets[1:][rows] - offsets[rows if isinstance(rows, np.ndarray) else slice(-1)]
    return lengths if max_length is None else np.minimum(lengths, max_length)


def _padded(
    ids: NDArray[Any], offsets: Integers, max_length: int | None, pad_id: int | None, rows: Integers
) -> Integers:
    lengths = _lengths(offsets, max_length, rows)
    places = np.arange(lengths[lengths.argmax()])
    batch = ids.take(offsets[rows][:, None] + places, mode="clip").astype(np.int64, copy=False)
    if pad_id is not None:
        np.putmask(batch, places >= lengths[:, None], pad_id)
    return batch


def _differ(lengths: Integers) -> bool:
    return bool(len(lengths) and lengths.min() != lengths.max())


def _needed_pad_id(padding: Padding, name: str, label: str) -> int:
    if (pad_id := padding.by_content(name)) is None:
        raise InvalidValueError(
            f"{label} has rows of different lengths and no pad_id; pass pad_id= to the DataLoader"
        )
    return pad_id


def collate(items: Sequence[Any], padding: Padding) -> Any:
    """A batch from the items of any dataset: tuples and dicts by field, text as lists, numbers as tensors."""
    lengths: dict[str, Tensor] = {}
    if padding.by_field:
        padding.refuse_other_fields(dict(fields(items[0])))
    batch = _collated(items, "", padding, lengths)
    if not padding.return_lengths:
        return batch
    if isinstance(batch, dict):
        return batch | {f"{name}_lengths": counts for name, counts in lengths.items()}
    return (*(batch if isinstance(batch, tuple) else [batch]), *lengths.values())


def _stay_unsigned(arrays: Sequence[NDArray[Any]]) -> bool:
    """Flat rows become int64, and NumPy stacks signed and unsigned numbers as floats."""
    return all(array.dtype == np.uint64 and array.ndim != 1 for array in arrays)


def _collated(items: Sequence[Any], name: str, padding: Padding, lengths: dict[str, Tensor]) -> Any:
    first = items[0]
    if isinstance(first, Mapping | tuple):
        labels = field_names(first, name)
        is_keyed = isinstance(first, Mapping)
        if any(item.keys() != labels.keys() if is_keyed else len(item) != len(first) for item in items):
            raise InvalidValueError("the items of a batch must have the same fields")
        batch = {
            key: _collated([item[key] for item in items], label, padding, lengths)
            for key, label in labels.items()
        }
        if is_keyed:
            return batch
        return type(first)(*batch.values()) if hasattr(first, "_fields") else tuple(batch.values())
    arrays = [np.asarray(item) for item in items]
    if all(array.dtype.kind in "SU" or not array.size for array in arrays) and any(map(np.size, arrays)):
        return list(items)
    label = f"field {name}" if name else "the dataset"
    for item, array in zip(items, arrays, strict=True):
        if array.dtype.kind not in "biufc":
            raise InvalidTypeError(f"{label} holds {type(item).__name__}, not numbers; pass a collate_fn")
        if array.dtype == np.uint64 and array.max(initial=0) >= 2**63 and not _stay_unsigned(arrays):
            raise InvalidValueError(f"{label} holds {array.max()}, which int64 cannot; pass a collate_fn")
    pad_id, is_ragged = padding.by_name(name), len({array.shape for array in arrays}) > 1
    kinds = {array.dtype.kind for array in arrays if array.size}
    if pad_id is None and kinds == {"b"} and (is_ragged or padding.max_length):
        pad_id = 0
    are_ids = kinds <= set("iu")
    # Masks may also be Boolean, or weights.
    if all(array.ndim == 1 for array in arrays) and (
        are_ids or (pad_id is not None and (is_ragged or pad_id == 0))
    ):
        arrays = [array[: padding.max_length] for array in arrays]
        counts = np.array([len(array) for array in arrays], np.int64)
        if pad_id is None and _differ(counts):
            pad_id = _needed_pad_id(padding, name, label)
        if are_ids:
            lengths[name] = Tensor(counts)
        dtype = np.int64 if are_ids else np.result_type(*{array.dtype for array in arrays if array.size})
        padded = np.full((len(arrays), counts.max()), pad_id or 0, dtype)
        for row, array in zip(padded, arrays, strict=True):
            row[: len(array)] = array
        return Tensor(padded)
    if is_ragged:
        raise InvalidValueError(
            f"{label} has items of different shapes, and only flat rows are padded; give it a pad_id by "
            "name, or pass a collate_fn"
        )
    stacked = np.stack(arrays)
    return Tensor(stacked.astype(_batch_dtype(stacked.dtype), copy=False))

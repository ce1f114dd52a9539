"""Checks for integers, masks and indices, shared by everything that holds rows."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flakemill.errors import InvalidTypeError, InvalidValueError, OutOfRangeError

Selection = slice | Sequence[int] | NDArray[Any]


def integer_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """`values` as a one-dimensional array of integers, without a copy where they are one already."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InvalidValueError(f"{name} must be a flat sequence of integers") from error
    if array.dtype.kind not in "iu" and array.shape != (0,):
        raise InvalidTypeError(f"{name} must hold integers, not {array.dtype}")
    if array.ndim != 1:
        raise InvalidValueError(f"{name} must have one dimension, not the shape {array.shape}")
    # NumPy takes an empty list for floats.
    return array if array.dtype.kind in "iu" else np.empty(0, np.int64)


def checked_mask(mask: ArrayLike, length: int) -> NDArray[np.uint8]:
    flags = np.asarray(mask)
    if flags.shape != (length,):
        raise InvalidValueError(
            f"mask must have a value for each of the {length} ids, not the shape {flags.shape}"
        )
    if flags.dtype.kind not in "biuf" or not ((flags == 0) | (flags == 1)).all():
        raise InvalidValueError("mask must hold only 0 and 1, or False and True")
    return flags.astype(np.uint8)


def is_single(index: object) -> bool:
    """Whether `index` names one row, as opposed to a selection of rows."""
    return index.ndim == 0 if isinstance(index, np.ndarray) else hasattr(index, "__index__")


def row_number(index: SupportsIndex, length: int) -> int:
    try:
        row = operator.index(index)
    except TypeError as error:
        raise InvalidTypeError(f"an index must be an integer, not {index!r}") from error
    if not -length <= row < length:
        raise OutOfRangeError(f"index {row} is out of range for {length} rows")
    return row % length


def row_numbers(selection: Selection, length: int) -> NDArray[np.int64]:
    """The rows, counted from 0, that a slice, a sequence of indices or a Boolean mask selects."""
    if isinstance(selection, slice):
        return np.arange(*selection.indices(length), dtype=np.int64)
    if np.asarray(selection).dtype == np.bool_:
        if np.shape(selection) != (length,):
            raise OutOfRangeError(f"a mask of shape {np.shape(selection)} does not fit {length} rows")
        return np.flatnonzero(selection).astype(np.int64, copy=False)
    rows = integer_array(selection, "an index")
    if not rows.size:
        return rows.astype(np.int64)
    lowest = rows.min()
    row_number(lowest, length)
    row_number(rows.max(), length)
    rows = rows.astype(np.int64, copy=False)
    return rows % length if lowest < 0 else rows

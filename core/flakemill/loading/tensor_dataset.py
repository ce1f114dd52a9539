"""A dataset of columns held in memory."""

from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flakemill._pickling import PORTABLE_DTYPES, Versioned, field
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.loading.torch_collation import paddable
from flakemill.tokens import TokenArray
from flakemill.tokens.indexing import Selection, is_single, row_number, row_numbers

Column = NDArray[Any] | TokenArray


class TensorDataset(Versioned):
    """Columns of one length, each an array of numbers or a `TokenArray`. They are not copied.

    An item is a tuple with a row of each column, such as `(premise_ids, hypothesis_ids, label)`. A slice or a
    sequence of indices gives a tuple of shorter columns.
    """

    __module__ = "flakemill"

    def __init__(self, *columns: ArrayLike | TokenArray) -> None:
        if not columns:
            raise InvalidValueError("a TensorDataset needs at least one column")
        self._columns = tuple(_checked_column(column, number) for number, column in enumerate(columns))
        lengths = [len(column) for column in self._columns]
        if len(set(lengths)) > 1:
            raise InvalidValueError(f"the columns must have one length, but have {lengths} rows")

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return zip(*self._columns, strict=True)

    def __getitem__(self, index: SupportsIndex | Selection) -> tuple[Any, ...]:
        rows: Any = index
        if is_single(rows):
            rows = row_number(rows, len(self))
        elif not isinstance(rows, slice):
            rows = row_numbers(rows, len(self))
        return tuple(column[rows] for column in self._columns)

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, ...]]:
        """How PyTorch's loader asks for a batch."""
        items = [self[index] for index in indices]
        is_plain = type(self).__getitem__ is TensorDataset.__getitem__
        return paddable(items, self._columns) if is_plain else items

    def __repr__(self) -> str:
        kinds = ", ".join(
            "tokens" if isinstance(column, TokenArray) else f"{column.dtype}{list(column.shape[1:]) or ''}"
            for column in self._columns
        )
        return f"<TensorDataset of {len(self):,} rows: {kinds}>"

    def _state(self) -> dict[str, Any]:
        return {"columns": self._columns}

    def _restore(self, state: dict[str, Any], version: int) -> None:
        TensorDataset.__init__(self, *field(state, "columns", list))


def _checked_column(column: ArrayLike | TokenArray, number: int) -> Column:
    if isinstance(column, TokenArray):
        return column
    try:
        array = np.asarray(column)
    except ValueError as error:
        raise InvalidValueError(
            f"column {number} has rows of different lengths; for token ids, use TokenArray.from_lists"
        ) from error
    if array.dtype.newbyteorder("<").str not in PORTABLE_DTYPES:
        raise InvalidTypeError(
            f"column {number} must hold numbers, not {array.dtype}; encode text with encode_batch, "
            "and make ragged ids a TokenArray"
        )
    if array.ndim == 0:
        raise InvalidValueError(f"column {number} is a single number, not a column of rows")
    return array

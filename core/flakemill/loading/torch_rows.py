"""Lets PyTorch's default collation pad our ragged rows."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError
from flakemill.tokens import TokenArray


class PaddableDocument(np.ndarray[Any, np.dtype[np.int64]]):
    """A document that knows its padding. To a `collate_fn` of the caller's it is an ordinary array."""

    pad_id: int | None = None


def as_rows(items: list[tuple[Any, ...]], columns: Sequence[object]) -> list[tuple[Any, ...]]:
    """The items, with each document as a `PaddableDocument`. Only PyTorch's loader asks for this."""
    collation = sys.modules.get("torch.utils.data._utils.collate")
    if not collation or not any(isinstance(column, TokenArray) for column in columns):
        return items
    collation.default_collate_fn_map[PaddableDocument] = (
        _padded  # the extension point that default_collate documents
    )
    return [tuple(map(_as_row, item, columns)) for item in items]


def _as_row(value: NDArray[Any], column: object) -> NDArray[Any]:
    if not isinstance(column, TokenArray):
        return value
    row = value.astype(np.int64).view(PaddableDocument)
    row.pad_id = column.pad_id
    return row


def _padded(rows: Sequence[PaddableDocument], **_: object) -> Any:
    import torch

    pad_id = rows[0].pad_id
    if pad_id is None and len(set(map(len, rows))) > 1:
        raise InvalidValueError("rows of different lengths need padding: set the TokenArray's pad_id")
    tensors = [torch.from_numpy(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=pad_id or 0)

"""Lets PyTorch's default collation pad our ragged rows, and mark the documents of packed ones."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError
from flakemill.loading.attention import edges_of, flash_arguments
from flakemill.tokens import TokenArray


class PaddableDocument(np.ndarray[Any, np.dtype[np.int64]]):
    """A document that knows its padding. To a `collate_fn` of the caller's it is an ordinary array."""

    pad_id: int | None = None


class PackedRow(dict[str, Any]):
    """To a `collate_fn` of the caller's it is an ordinary dict."""


def paddable(items: list[tuple[Any, ...]], columns: Sequence[object]) -> list[tuple[Any, ...]]:
    """The items, with each document as a `PaddableDocument`."""
    if any(isinstance(column, TokenArray) for column in columns) and _register(PaddableDocument, _padded):
        return [tuple(map(_with_pad_id, item, columns)) for item in items]
    return items


def packed_rows(items: list[Any]) -> list[Any]:
    _register(PackedRow, _with_boundaries)
    return [PackedRow(item) if isinstance(item, dict) and "position_ids" in item else item for item in items]


def _register(kind: type, collate: Callable[..., Any]) -> bool:
    """Use the extension point that `default_collate` documents, if PyTorch is loaded."""
    if collation := sys.modules.get("torch.utils.data._utils.collate"):
        collation.default_collate_fn_map[kind] = collate
    return collation is not None


def _with_pad_id(value: NDArray[Any], column: object) -> NDArray[Any]:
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


def _with_boundaries(rows: Sequence[PackedRow], **_: object) -> dict[str, Any]:
    import torch

    of_the_batch = {"cu_seqlens", "max_seqlen"}
    batch: dict[str, Any] = torch.utils.data.default_collate(
        [{name: value for name, value in row.items() if name not in of_the_batch} for row in rows]
    )
    for name, array in flash_arguments(edges_of(batch["position_ids"].numpy())).items():
        batch[name] = torch.from_numpy(array)
    if "cu_seqlens" in rows[0]:
        batch |= {"cu_seqlens": batch["cu_seq_lens_q"], "max_seqlen": int(batch["max_length_q"])}
    return batch

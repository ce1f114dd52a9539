"""The documents of several pairs of token files, as one array."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.tokens.array import TokenArray, documents_across, map_pair
from flakemill.tokens.document_ids import DocumentId, DocumentIds, DocumentSpan
from flakemill.tokens.files import common_tokenizer, read_pair
from flakemill.tokens.indexing import is_single, row_number, row_numbers

_OPEN_PARTS = 64


def open_joined(prefixes: Sequence[str]) -> TokenArray:
    return TokenArray.open(prefixes[0]) if len(prefixes) == 1 else JoinedTokenArray(prefixes)


class JoinedTokenArray(TokenArray):
    """Indexing reads only the documents that are asked for. `ids` and `masks` copy all into memory."""

    def __init__(self, prefixes: Sequence[str]) -> None:
        pairs = [read_pair(prefix) for prefix in prefixes]
        common_tokenizer(pairs)
        self.pairs = pairs
        self._starts = list(accumulate((pair.documents for pair in pairs), initial=0))
        self._bounds = list(accumulate((pair.tokens for pair in pairs), initial=0))
        self._length = self._starts[-1]
        self._open = lru_cache(_OPEN_PARTS)(lambda part: map_pair(pairs[part]))
        if any("ids_edges" in pair.meta for pair in pairs):
            self._document_ids = DocumentIds(self._document_id, range(self._length))
        self.pad_id = pairs[0].meta.get("pad_token_id")

    def _parts(self) -> Iterator[TokenArray]:
        return map(self._open, range(len(self.pairs)))

    @cached_property
    def _ids(self) -> NDArray[Any]:  # type: ignore[override]
        return np.concatenate([part.ids for part in self._parts()])

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        return np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in self._parts())]))

    @cached_property
    def _flags(self) -> NDArray[Any] | None:
        if all(part._flags is None for part in self._parts()):
            return None
        return np.concatenate([_masks_of(part).ids for part in self._parts()])

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return chain.from_iterable(self._parts())

    def _place(self, row: int) -> tuple[TokenArray, int]:
        part = bisect_right(self._starts, row) - 1
        return self._open(part), row - self._starts[part]

    def _document_id(self, row: int) -> DocumentId:
        part, row = self._place(row)
        return None if part.document_ids is None else part.document_ids[row]

    def documents_in(self, start: int, stop: int | None = None) -> list[DocumentSpan]:
        return documents_across(self._open, self._bounds, start, stop)

    def _find(self, id: DocumentId) -> Iterator[DocumentSpan]:
        return chain.from_iterable(part._find(id) for part in self._parts())

    def __getitem__(self, index: Any) -> Any:
        if is_single(index):
            part, row = self._place(row_number(index, len(self)))
            return part[row]
        rows = range(len(self))[index] if isinstance(index, slice) else row_numbers(index, len(self))
        places = [self._place(int(row)) for row in rows]
        has_masks = any(part.masks is not None for part, _ in places)
        return TokenArray.from_lists(
            (part[row] for part, row in places),
            pad_id=self.pad_id,
            masks=[_masks_of(part)[row] for part, row in places] if has_masks else None,
            document_ids=None if self._document_ids is None else map(self._document_id, rows),
        )

    def __reduce_ex__(self, protocol: Any) -> Any:
        return open_joined, ([pair.prefix for pair in self.pairs],)

    def __repr__(self) -> str:
        return f"<TokenArray of {len(self):,} documents, {self._bounds[-1]:,} ids, pad_id={self.pad_id}>"


def _masks_of(part: TokenArray) -> TokenArray:
    """Beside files that have masks, those that have none count as all 1."""
    if part.masks is not None:
        return part.masks
    return TokenArray(np.broadcast_to(np.uint8(1), len(part.ids)), part.offsets)

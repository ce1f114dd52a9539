"""The documents of several pairs of token files, as one array."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError
from flakemill.tokens.array import TokenArray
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
        self.prefixes, self.pairs = list(prefixes), pairs
        self._starts = list(accumulate((pair.documents for pair in pairs), initial=0))
        self._length, self._token_count = self._starts[-1], sum(pair.tokens for pair in pairs)
        self._open = lru_cache(_OPEN_PARTS)(TokenArray.open)
        self.pad_id = pairs[0].meta.get("pad_token_id")

    def _parts(self) -> Iterator[TokenArray]:
        return map(self._open, self.prefixes)

    @cached_property
    def _ids(self) -> NDArray[Any]:  # type: ignore[override]
        return np.concatenate([part.ids for part in self._parts()])

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        return np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in self._parts())]))

    @cached_property
    def _flags(self) -> NDArray[Any] | None:
        flags = [part._flags for part in self._parts() if len(part)]
        masked = [each for each in flags if each is not None]
        if masked and len(masked) < len(flags):
            raise InvalidValueError("only some of these token files have loss masks")
        return np.concatenate(masked) if masked else None

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return chain.from_iterable(self._parts())

    def _place(self, row: int) -> tuple[TokenArray, int]:
        part = bisect_right(self._starts, row) - 1
        return self._open(self.prefixes[part]), row - self._starts[part]

    def __getitem__(self, index: Any) -> Any:
        if is_single(index):
            part, row = self._place(row_number(index, len(self)))
            return part[row]
        rows = range(len(self))[index] if isinstance(index, slice) else row_numbers(index, len(self))
        places = [self._place(int(row)) for row in rows]
        masks = [part.masks[row] for part, row in places if part.masks is not None]
        documents = (part[row] for part, row in places)
        return TokenArray.from_lists(documents, pad_id=self.pad_id, masks=masks or None)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return open_joined, (self.prefixes,)

    def __repr__(self) -> str:
        return f"<TokenArray of {len(self):,} documents, {self._token_count:,} ids, pad_id={self.pad_id}>"

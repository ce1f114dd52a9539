"""Many documents of token ids in two flat arrays."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flakemill._files import StrPath
from flakemill._pickling import Versioned, field
from flakemill.errors import FormatError, InvalidTypeError, InvalidValueError, MissingFileError
from flakemill.tokens.files import Pair, read_mask, read_pair
from flakemill.tokens.indexing import (
    Selection,
    checked_mask,
    integer_array,
    is_single,
    row_number,
    row_numbers,
)

LARGEST_ID = 2**32 - 1


class TokenArray(Versioned):
    """Documents of token ids: document `i` is `ids[offsets[i]:offsets[i + 1]]`.

    `ids` is kept as given, with no copy, in any integer type. `pad_id` is what a loader pads short documents
    with. An integer index gives one document, as a view of `ids`; a slice, a sequence of indices or a Boolean
    mask gives a `TokenArray`. `masks` has a 1 for each id to learn, and a 0 for the others.
    """

    __module__ = "flakemill"
    _pair: Pair
    _index: NDArray[np.uint8]

    def __init__(
        self, ids: ArrayLike, offsets: ArrayLike, *, pad_id: int | None = None, masks: ArrayLike | None = None
    ) -> None:
        self._ids = _checked_ids(ids, "ids")
        self._flags = None if masks is None else checked_mask(masks, len(self._ids))
        self._offsets = _checked_offsets(offsets, len(self._ids))
        self._length = len(self._offsets) - 1
        self.pad_id = pad_id

    @classmethod
    def open(cls, prefix: StrPath) -> "TokenArray":
        """Map `prefix.bin` and `prefix.idx`, read-only, in a time that does not depend on their size."""
        array = cls.__new__(cls)
        array._pair = pair = read_pair(prefix)
        array._ids, array._index, array._length = pair.map_ids(), pair.map_index(), pair.documents
        array.pad_id = pair.meta.get("pad_token_id")
        with suppress(MissingFileError, FormatError):  # only those who use the masks need them
            array._flags = _mapped_masks(pair)
        return array

    @cached_property
    def _flags(self) -> NDArray[Any] | None:
        """Only an array whose masks `open` could not map gets here, to say why."""
        return _mapped_masks(self._pair)

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        """Only an array from `open` gets here, when it first needs to know where its documents lie."""
        return self._pair.offsets(self._index)

    @classmethod
    def from_lists(
        cls, rows: Iterable[ArrayLike], *, pad_id: int | None = None, masks: Iterable[ArrayLike] | None = None
    ) -> "TokenArray":
        """Copy documents, each a sequence of ids, into one array of the narrower of uint16 and uint32."""
        if not isinstance(rows, Iterable):
            raise InvalidTypeError(f"rows must be an iterable of lists of ids, not {type(rows).__name__}")
        documents = [_checked_ids(row, f"row {number}") for number, row in enumerate(rows)]
        offsets = np.cumsum([0, *map(len, documents)])
        ids = np.concatenate(documents or [np.empty(0)], dtype=np.uint32, casting="unsafe")
        flags = None
        if masks is not None:
            if len(masks := list(masks)) != len(documents):
                raise InvalidValueError(f"there are {len(masks)} masks for {len(documents)} rows")
            flags = np.concatenate([np.empty(0, np.uint8), *map(checked_mask, masks, map(len, documents))])
        ids = ids.astype(np.uint16) if ids.max(initial=0) < 2**16 else ids
        return cls(ids, offsets, pad_id=pad_id, masks=flags)

    @property
    def ids(self) -> NDArray[Any]:
        return self._ids

    @property
    def offsets(self) -> NDArray[np.int64]:
        return self._offsets

    @cached_property
    def masks(self) -> "TokenArray | None":
        """The loss masks by document, which a loader pads with 0, or None if there are none."""
        return None if self._flags is None else TokenArray(self._flags, self._offsets, pad_id=0)

    @property
    def pad_id(self) -> int | None:
        return self._pad_id

    @pad_id.setter
    def pad_id(self, value: int | None) -> None:
        if value is not None and (isinstance(value, bool) or not isinstance(value, int | np.integer)):
            raise InvalidTypeError(f"pad_id must be an integer or None, not {value!r}")
        # Negative values are allowed: labels are commonly padded with -100.
        self._pad_id = None if value is None else operator.index(value)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self._ids[start:stop] for start, stop in pairwise(self._offsets))

    @overload
    def __getitem__(self, index: Selection) -> "TokenArray": ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]: ...
    def __getitem__(self, index: Any) -> "NDArray[Any] | TokenArray":
        if is_single(index):
            row = row_number(index, len(self))
            return self._ids[self._offsets[row] : self._offsets[row + 1]]
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            bounds = self._offsets[start : max(start, stop) + 1]
            return self._part(slice(bounds[0], bounds[-1]), bounds - bounds[0])
        return self._gather(row_numbers(index, len(self)))

    def _gather(self, rows: NDArray[np.int64]) -> "TokenArray":
        starts = self._offsets[rows]
        lengths = self._offsets[rows + 1] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.repeat(starts - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return self._part(positions, offsets)

    def _part(self, positions: slice | NDArray[np.int64], offsets: NDArray[np.int64]) -> "TokenArray":
        part = TokenArray(self._ids[positions], offsets, pad_id=self.pad_id)
        part._flags = None if self._flags is None else self._flags[positions]  # unread, as the ids are
        return part

    def __eq__(self, other: object) -> bool:
        """The same documents and `pad_id`, whatever the width of the ids and the masks."""
        if not isinstance(other, TokenArray):
            return NotImplemented
        return (
            self.pad_id == other.pad_id
            and np.array_equal(self._offsets, other._offsets)
            and np.array_equal(self._ids, other._ids)
        )

    def __repr__(self) -> str:
        return f"<TokenArray of {len(self):,} documents, {len(self._ids):,} ids, pad_id={self.pad_id}>"

    def _state(self) -> dict[str, Any]:
        masks = {} if self._flags is None else {"masks": self._flags}
        return {"ids": self._ids, "offsets": self._offsets, "pad_id": self.pad_id, **masks}

    def _restore(self, state: dict[str, Any], version: int) -> None:
        ids, offsets = field(state, "ids", np.ndarray), field(state, "offsets", np.ndarray)
        TokenArray.__init__(self, ids, offsets, pad_id=state["pad_id"], masks=state.get("masks"))


def _mapped_masks(pair: Pair) -> NDArray[Any] | None:
    return mask.map_ids() if (mask := read_mask(pair)) else None


def _checked_ids(values: ArrayLike, name: str) -> NDArray[Any]:
    ids = integer_array(values, name)
    # uint16 and uint32 cannot be out of range, so a large array of them is never read here.
    if ids.size and ids.dtype.kind == "i" and ids.min() < 0:
        raise InvalidValueError(f"{name} holds the negative id {ids.min()}")
    if ids.size and ids.dtype.itemsize > 4 and ids.max() > LARGEST_ID:
        raise InvalidValueError(f"{name} holds the id {ids.max()}; the largest allowed is {LARGEST_ID}")
    return ids


def _checked_offsets(values: ArrayLike, id_count: int) -> NDArray[np.int64]:
    offsets = integer_array(values, "offsets")
    if not offsets.size or offsets[0] != 0 or offsets[-1] != id_count:
        raise InvalidValueError(f"offsets must start at 0 and end at {id_count}, the number of ids")
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        raise InvalidValueError(f"offsets must never decrease, but do at position {falls.argmax() + 1}")
    return offsets.astype(np.int64, copy=False)

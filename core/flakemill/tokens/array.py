"""Many documents of token ids in two flat arrays."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flakemill._arguments import whole_number
from flakemill._files import StrPath
from flakemill._pickling import Versioned, field
from flakemill.errors import (
    FormatError,
    InvalidTypeError,
    InvalidValueError,
    MissingFileError,
    OutOfRangeError,
)
from flakemill.tokens.document_ids import DocumentId, DocumentIds, DocumentSpan, IdFile, checked_ids
from flakemill.tokens.files import BIN, Pair, read_mask, read_pair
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
    mask gives a `TokenArray`. `masks` has a 1 for each id to learn, and a 0 for the others. `document_ids`
    has the `id` of the record that each document came from.
    """

    __module__ = "flakemill"
    _pair: Pair  # this and the index are there only in an array from `open`
    _index: NDArray[np.uint8]
    _id_file: IdFile | None = None
    _document_ids: Sequence[DocumentId] | None = None

    def __init__(
        self,
        ids: ArrayLike,
        offsets: ArrayLike,
        *,
        pad_id: int | None = None,
        masks: ArrayLike | None = None,
        document_ids: Iterable[DocumentId] | None = None,
    ) -> None:
        self._ids = _checked_ids(ids, "ids")
        self._flags = None if masks is None else checked_mask(masks, len(self._ids))
        self._offsets = _checked_offsets(offsets, len(self._ids))
        self._length = len(self._offsets) - 1
        self.pad_id = pad_id
        if document_ids is not None:
            self._document_ids = checked_ids(list(document_ids))
            if len(self._document_ids) != len(self):
                raise InvalidValueError(f"there are {len(self._document_ids)} ids for {len(self)} documents")

    @classmethod
    def open(cls, prefix: StrPath) -> "TokenArray":
        """Map `prefix.bin` and `prefix.idx`, read-only, in a time that does not depend on their size."""
        return map_pair(read_pair(prefix), cls)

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
        cls,
        rows: Iterable[ArrayLike],
        *,
        pad_id: int | None = None,
        masks: Iterable[ArrayLike] | None = None,
        document_ids: Iterable[DocumentId] | None = None,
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
        return cls(ids, offsets, pad_id=pad_id, masks=flags, document_ids=document_ids)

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
    def document_ids(self) -> Sequence[DocumentId] | None:
        """Each document's `id`, or None if none was stored. Ids in a file are read as they are asked for."""
        return self._document_ids

    def documents_in(self, start: int, stop: int | None = None) -> list[DocumentSpan]:
        """The documents that `ids[start:stop]` is made of, in order. With no `stop`, the one at `start`."""
        start, stop = _checked_stretch(start, stop, len(self._ids))
        spans = []
        while start < stop:
            number = bisect_right(range(len(self)), start, key=self._start_of) - 1
            span = self._span(number)
            spans.append(span._replace(start=start, stop=min(span.stop, stop)))
            start = span.stop
        return spans

    def find_documents(self, id: str | int) -> list[DocumentSpan]:
        """Where the documents with this `id` lie. "7" is not 7. It is an error if no ids were stored."""
        if self.document_ids is None:
            raise InvalidValueError("these tokens have no documents' ids; write them with add_records")
        return list(self._find(*checked_ids([id])))

    def _find(self, id: DocumentId) -> Iterator[DocumentSpan]:
        if self._id_file:
            return map(self._span, self._id_file.find(id))
        return (self._span(number) for number, each in enumerate(self._document_ids or ()) if each == id)

    def _span(self, number: int) -> DocumentSpan:
        id_ = None if self._document_ids is None else self._document_ids[number]
        file = self._pair.prefix + BIN if hasattr(self, "_pair") else None
        return DocumentSpan(id_, file, number, self._start_of(number), self._start_of(number + 1))

    def _start_of(self, number: int) -> int:
        """As `offsets[number]`, which would first read all of an index."""
        if not hasattr(self, "_pair"):
            return int(self._offsets[number])
        if number == len(self):
            return len(self._ids)
        return int(self._pair.pointers(self._index)[number]) // self._ids.itemsize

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
            return self._part(range(start, stop), slice(bounds[0], bounds[-1]), bounds - bounds[0])
        return self._gather(row_numbers(index, len(self)))

    def _gather(self, rows: NDArray[np.int64]) -> "TokenArray":
        starts = self._offsets[rows]
        lengths = self._offsets[rows + 1] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.repeat(starts - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return self._part(rows, positions, offsets)

    def _part(
        self,
        rows: range | NDArray[np.int64],
        positions: slice | NDArray[np.int64],
        offsets: NDArray[np.int64],
    ) -> "TokenArray":
        part = TokenArray(self._ids[positions], offsets, pad_id=self.pad_id)
        part._flags = None if self._flags is None else self._flags[positions]  # unread, as the ids are
        if self._document_ids is not None:
            part._document_ids = DocumentIds(self._document_ids.__getitem__, rows)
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
        state: dict[str, Any] = {"ids": self._ids, "offsets": self._offsets, "pad_id": self.pad_id}
        if self._flags is not None:
            state["masks"] = self._flags
        if self._document_ids is not None:
            state["document_ids"] = list(self._document_ids)
        return state

    def _restore(self, state: dict[str, Any], version: int) -> None:
        ids, offsets = field(state, "ids", np.ndarray), field(state, "offsets", np.ndarray)
        optional = {name: state.get(name) for name in ("masks", "document_ids")}
        TokenArray.__init__(self, ids, offsets, pad_id=state["pad_id"], **optional)


def map_pair(pair: Pair, kind: type[TokenArray] = TokenArray) -> TokenArray:
    array = kind.__new__(kind)
    array._pair = pair
    array._ids, array._index, array._length = pair.map_ids(), pair.map_index(), pair.documents
    array.pad_id = pair.meta.get("pad_token_id")
    with suppress(MissingFileError, FormatError):  # only those who use the masks need them
        array._flags = _mapped_masks(pair)
    if "ids_edges" in pair.meta:
        array._id_file = IdFile(pair)
        array._document_ids = DocumentIds(array._id_file.read, range(pair.documents))
    return array


def documents_across(
    array_of: Callable[[int], TokenArray], bounds: Sequence[int], start: int, stop: int | None
) -> list[DocumentSpan]:
    """`documents_in` for arrays that lie end to end, each between two of `bounds`."""
    start, stop = _checked_stretch(start, stop, bounds[-1])
    spans = []
    while start < stop:
        part = bisect_right(bounds, start) - 1
        end = min(stop, bounds[part + 1])
        spans += array_of(part).documents_in(start - bounds[part], end - bounds[part])
        start = end
    return spans


def _checked_stretch(start: int, stop: int | None, tokens: int) -> tuple[int, int]:
    start = whole_number(start, "start", least=0)
    stop = start + 1 if stop is None else whole_number(stop, "stop", least=start)
    if stop > tokens:
        raise OutOfRangeError(f"position {stop - 1:,} is out of range for {tokens:,} tokens")
    return start, stop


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

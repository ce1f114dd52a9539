"""Batches in an order that can be repeated and resumed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from flakemill._arguments import whole_number
from flakemill.errors import FormatError, InvalidTypeError, InvalidValueError
from flakemill.loading.epochs import warning_if_empty
from flakemill.loading.feeds import Batching, Delivery, IndexedFeed, StreamFeed
from flakemill.loading.frameworks import converter
from flakemill.loading.mapped import MemoryMappedTextDataset
from flakemill.loading.packed import PackedDataset
from flakemill.loading.padding import Padding
from flakemill.loading.sampler import DistributedSampler
from flakemill.loading.stream import Position, StreamingTokenDataset
from flakemill.tokens.document_ids import DocumentSpan

STATE_VERSION = 1
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _SavedState(msgspec.Struct):
    version: Literal[1]
    epoch: _Count
    set_epoch: bool
    position: tuple[_Count, ...]
    identity: dict[str, Any]


@dataclass(slots=True)
class _Cursor:
    epoch: int
    position: Position
    restored: bool = False  # by load_state_dict, and waiting for a pass to take it up
    spent: bool = False  # restored after its epoch's last batch, so the next pass is the next epoch's
    indices: Any = None  # of the last batch


class DataLoader:
    """Batches of `Tensor`s, with PyTorch's arguments.

    The order depends only on `seed` and the epoch. Each pass is a new epoch, until `set_epoch` is used.
    Ragged fields are cut to `max_length` and padded: masks with 0, labels with -100, and ids with their own
    `pad_id`, or else with this one. `pad_id={field: value}` overrules all that, and a field that could be
    any of them needs it. `return_lengths` adds their lengths to the end of the batch. `format` gives
    PyTorch's tensors or NumPy's arrays. Workers are threads.
    """

    __module__ = "flakemill"

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        sampler: Iterable[int] | None = None,
        *,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        seed: int = 0,
        pad_id: int | Mapping[Any, int] | None = None,
        max_length: int | None = None,
        return_lengths: bool = False,
        format: Literal["torch", "numpy"] | None = None,
    ) -> None:
        padding, self._convert = Padding(dataset, pad_id, max_length, return_lengths), converter(format)
        if max_length or return_lengths or padding.by_field:
            _refuse_idle_padding(dataset, collate_fn)
        if collate_fn is not None and not callable(collate_fn):
            raise InvalidTypeError(f"collate_fn must be a function, not {collate_fn!r}")
        batching = Batching(
            whole_number(batch_size, "batch_size", least=1),
            bool(drop_last),
            whole_number(num_workers, "num_workers", least=0),
            collate_fn,
            padding,
        )
        self._feed: IndexedFeed | StreamFeed
        if isinstance(dataset, StreamingTokenDataset):
            if shuffle or sampler is not None:
                raise InvalidValueError(
                    "a stream orders and splits itself: give shuffle and seed to StreamingTokenDataset, "
                    "and use no sampler"
                )
            self._feed = StreamFeed(dataset, batching)
        else:
            sampler = _checked_sampler(dataset, sampler, shuffle, seed)
            self._feed = IndexedFeed(dataset, sampler, batching)
        self.dataset, self.sampler = dataset, sampler
        self._batching = batching
        self._cursor = _Cursor(0, self._feed.START)

    @property
    def batch_size(self) -> int:
        return self._batching.size

    @property
    def epoch(self) -> int:
        """The epoch of the pass in progress, or of the next one."""
        self._feed.notice_epoch()
        return self._feed.epochs.number

    def set_epoch(self, epoch: int) -> None:
        """Use this epoch's order from the next pass on. A position restored in this epoch is kept."""
        self._feed.epochs.choose(epoch)
        self._feed.tell_epoch()

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return len(self._feed)

    def __iter__(self) -> Iterator[Any]:
        self._feed.notice_epoch()
        epoch = self._feed.epochs.begin_pass()
        self._feed.tell_epoch()
        resumes = self._cursor.restored and self._cursor.epoch == epoch
        self._cursor = cursor = _Cursor(epoch, self._cursor.position if resumes else self._feed.START)
        batches = self._feed.batches(epoch, cursor.position)
        if cursor.position == self._feed.START:
            cause = "there are no items for it"
            if self._batching.drop_last:
                cause = f"drop_last=True, and it has fewer items than batch_size={self.batch_size}"
            batches = warning_if_empty(batches, cause)
        return self._delivered(batches, cursor)

    def _delivered(self, batches: Iterator[Delivery], cursor: _Cursor) -> Iterator[Any]:
        convert = self._convert
        for batch, cursor.indices, cursor.position in batches:
            yield convert(batch) if convert else batch
        if cursor is self._cursor:
            self._feed.epochs.end_pass()

    def documents(self) -> list[list[DocumentSpan]]:
        """For each row of the last batch that was delivered, what `dataset.documents` gives."""
        if not hasattr(self.dataset, "documents"):
            raise InvalidTypeError(
                f"a {type(self.dataset).__name__} cannot tell its documents; "
                "a MemoryMappedTextDataset and a PackedDataset can"
            )
        if self._cursor.indices is None:
            raise InvalidValueError("this pass has not delivered a batch yet")
        return list(map(self.dataset.documents, self._cursor.indices.tolist()))

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is, after the last batch that it delivered, as data that JSON can hold."""
        epoch = self.epoch
        if self._cursor.spent and epoch == self._cursor.epoch + 1:
            epoch -= 1  # as it was loaded
        return {
            "version": STATE_VERSION,
            "epoch": epoch,
            "set_epoch": self._feed.epochs.chosen,
            "position": list(self._cursor.position if self._cursor.epoch == epoch else self._feed.START),
            "identity": dict(self._identity),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass the rest of the epoch in which `state` was saved, or else the next one."""
        match state:
            case {"version": int(version)} if version > STATE_VERSION:
                raise FormatError(f"this loader state has version {version}. Upgrade flakemill to read it.")
        damaged = FormatError("this is not a state from DataLoader.state_dict(), or it is damaged")
        try:
            saved = msgspec.convert(state, _SavedState)
        except msgspec.ValidationError as error:
            raise damaged from error
        if self._feed.adopt_rows_of(saved.identity):
            self._identity = self._feed.identity()
        _refuse_other_identity(saved.identity, self._identity)
        if len(saved.position) not in self._feed.POSITION_LENGTHS:
            raise damaged
        self._restore(_Cursor(saved.epoch, saved.position, restored=True), saved.set_epoch)

    def _restore(self, cursor: _Cursor, chosen: bool) -> None:
        # The cursor stays in its epoch, so that a caller who sets that one is not given its batches again.
        feed = self._feed
        cursor.spent = cursor.position != feed.START and feed.is_spent(cursor.epoch, cursor.position)
        feed.epochs.restore(cursor.epoch + cursor.spent, chosen)
        feed.tell_epoch()
        self._cursor = cursor

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return self._feed.identity()


def _checked_sampler(dataset: Any, sampler: Iterable[int] | None, shuffle: bool, seed: int) -> Iterable[int]:
    if isinstance(dataset, str | bytes | Mapping) or not (
        isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    ):
        raise InvalidTypeError(
            f"dataset must have a length and rows by number, or be a StreamingTokenDataset, "
            f"not a {type(dataset).__name__}"
        )
    if sampler is None:
        return DistributedSampler(dataset, 1, 0, shuffle, seed)
    if shuffle:
        raise InvalidValueError(
            "the sampler decides the order: give shuffle and seed to it, not to the loader"
        )
    if not isinstance(sampler, Iterable):
        raise InvalidTypeError(f"sampler must be an iterable of indices, not {type(sampler).__name__}")
    return sampler


def _refuse_idle_padding(dataset: object, collate_fn: object) -> None:
    if collate_fn is not None:
        raise InvalidValueError(
            "collate_fn replaces padding, so max_length, return_lengths and pad_id by field would do nothing"
        )
    if isinstance(dataset, MemoryMappedTextDataset | PackedDataset | StreamingTokenDataset):
        raise InvalidValueError(
            "max_length, return_lengths and pad_id by field are for ragged columns; "
            "these items have seq_len ids"
        )


def _refuse_other_identity(saved: Mapping[Any, Any], ours: Mapping[str, Any]) -> None:
    for name, value in ours.items():
        if name not in saved and name not in ("shuffle", "seed"):
            name = "data"  # another kind of dataset altogether
        elif saved.get(name) == value:
            continue
        what = {"data": "other data", "tokenizer": "another tokenizer"}.get(name)
        raise InvalidValueError(
            f"this state was saved with {what or f'{name}={saved.get(name)!r}, not {value!r}'}; "
            "make the loader as it was, or start without the state"
        )

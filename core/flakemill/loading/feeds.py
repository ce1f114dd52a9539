"""A loader's two ways to make batches: by index, and from a stream.

Each yields a batch together with its indices and the position after it. The loader keeps those of the last
batch that it delivered, so work done ahead never counts.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from flakemill._prefetch import mapped_ahead, read_ahead
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.loading.collate import Integers, collate, column_gatherer
from flakemill.loading.epochs import Epochs
from flakemill.loading.identity import combined, value_digest
from flakemill.loading.mapped import MemoryMappedTextDataset
from flakemill.loading.packed import PackedDataset
from flakemill.loading.padding import Padding
from flakemill.loading.ranks import get_rank
from flakemill.loading.sampler import INDICES_AT_ONCE, DistributedSampler
from flakemill.loading.stream import Position, StreamingTokenDataset
from flakemill.loading.tensor import Tensor
from flakemill.loading.tensor_dataset import TensorDataset
from flakemill.loading.windows import Arrays, as_items
from flakemill.tokens import TokenArray
from flakemill.tokens.indexing import row_numbers

Delivery = tuple[Any, Integers | None, Position]
BATCHES_AHEAD = 2  # for each worker


@dataclass(frozen=True)
class Batching:
    size: int
    drop_last: bool
    workers: int
    collate_fn: Callable[[list[Any]], Any] | None
    padding: Padding


class IndexedFeed:
    """A position counts the samples that the job has used.

    Another library's sampler promises no order. There the count is of this rank's samples, and is followed by
    the rank, the sampler's number of ranks and a checksum of the indices, which a resumed pass must repeat.
    """

    START: Position = (0,)
    POSITION_LENGTHS = (1, 4)

    def __init__(self, dataset: Any, sampler: Iterable[Any], batching: Batching) -> None:
        self._dataset, self._sampler, self._batching = dataset, sampler, batching
        self._own = sampler if type(sampler).__iter__ is DistributedSampler.__iter__ else None
        if isinstance(sampler, DistributedSampler) and sampler._length > len(dataset):
            raise InvalidValueError(
                f"the sampler was made for {sampler._length:,} samples, and the dataset has {len(dataset):,}"
            )
        self.epochs = sampler._epochs if isinstance(sampler, DistributedSampler) else Epochs()
        self._epoch_told = 0
        self._gather = _gatherer(dataset, batching)

    def __len__(self) -> int:
        if not isinstance(self._sampler, Sized):
            raise InvalidTypeError("this loader has no length, as its sampler has none")
        full, rest = divmod(len(self._sampler), self._batching.size)
        return full + bool(rest and not self._batching.drop_last)

    def identity(self) -> dict[str, Any]:
        order: dict[str, Any] = {"shuffle": "by another sampler"}
        if isinstance(self._own, DistributedSampler):
            order = {"shuffle": self._own._shuffle, "seed": self._own._seed if self._own._shuffle else None}
        dataset = self._dataset
        if isinstance(dataset, MemoryMappedTextDataset | PackedDataset):
            return dataset._identity() | order
        content = (
            dataset.columns
            if isinstance(dataset, TensorDataset)
            else getattr(dataset, "fingerprint", dataset)
        )
        return {"data": combined(len(dataset), value_digest(content))} | order

    def adopt_rows_of(self, saved: Mapping[str, Any]) -> bool:
        """Whether the dataset has changed its rows to those of an earlier release's state."""
        dataset, sampler = self._dataset, self._own
        if not (isinstance(dataset, PackedDataset) and isinstance(sampler, DistributedSampler)):
            return False
        if adopted := dataset._adopt_rows_of(saved):
            sampler._length = len(dataset)
        return adopted

    def notice_epoch(self) -> None:
        """Follow a caller who has used `set_epoch` on another library's sampler."""
        epoch = getattr(self._sampler, "epoch", None)
        if not isinstance(self._sampler, DistributedSampler) and epoch not in (None, self._epoch_told):
            self.epochs.choose(epoch)
            self._epoch_told = epoch

    def tell_epoch(self) -> None:
        if not isinstance(self._sampler, DistributedSampler) and hasattr(self._sampler, "set_epoch"):
            self._sampler.set_epoch(self.epochs.number)
            self._epoch_told = self.epochs.number

    def is_spent(self, epoch: int, position: Position) -> bool:
        """Whether the epoch has no batch left for any rank."""
        used, least = position[0], self._batching.size if self._batching.drop_last else 1
        if isinstance(self._own, DistributedSampler):
            return len(self._own._positions(min(used, self._own._length), rank=0)) < least
        if isinstance(self._sampler, Sized):
            return len(self._sampler) - used < least
        is_used_up_by_looking = isinstance(self._sampler, Iterator)
        return not is_used_up_by_looking and not list(islice(self._sampler, used + least - 1, used + least))

    def batches(self, epoch: int, position: Position) -> Iterator[Delivery]:
        gather, workers = self._gather, self._batching.workers
        if isinstance(self._own, DistributedSampler):
            jobs = self._own_rows(self._own, epoch, position[0])
        else:
            jobs = self._other_rows(iter(self._sampler), *position)
        if workers:
            return mapped_ahead(lambda job: (gather(job[0]), *job), jobs, workers, BATCHES_AHEAD * workers)
        return ((gather(rows), rows, after) for rows, after in jobs)

    def _own_rows(
        self, sampler: DistributedSampler, epoch: int, used: int
    ) -> Iterator[tuple[Integers, Position]]:
        size = self._batching.size
        step, length = size * sampler.num_replicas, sampler._length
        for block in sampler._blocks(epoch, min(used, length), max(INDICES_AT_ONCE // size, 1) * size):
            for start in range(0, len(block) - (size - 1 if self._batching.drop_last else 0), size):
                used += step
                yield block[start : start + size], (used if used < length else length,)

    def _other_rows(
        self, indices: Iterator[Any], used: int, *saved: int
    ) -> Iterator[tuple[Integers, Position]]:
        size, length = self._batching.size, len(self._dataset)
        rank, ranks = getattr(self._sampler, "rank", get_rank()), getattr(self._sampler, "num_replicas", 1)
        checksum, skipped = 0, islice(indices, used)
        while taken := list(islice(skipped, INDICES_AT_ONCE)):
            checksum = zlib.crc32(row_numbers(taken, length).astype("<i8").data, checksum)
        # Only the rank that saved the state has seen the same indices.
        if saved and (saved[1] != ranks or (saved[0] == rank and saved[2] != checksum)):
            raise InvalidValueError(
                "the sampler does not repeat the order in which this state was saved, so samples would be "
                "lost and others repeated. Give it the same seed and number of ranks, or start without the "
                "state and use shuffle=True or flakemill's DistributedSampler"
            )
        while (taken := list(islice(indices, size))) and (len(taken) == size or not self._batching.drop_last):
            rows = row_numbers(taken, length)
            used, checksum = used + len(rows), zlib.crc32(rows.astype("<i8").data, checksum)
            yield rows, (used, rank, ranks, checksum)


class StreamFeed:
    START = StreamingTokenDataset._START
    POSITION_LENGTHS = (3,)

    def __init__(self, dataset: StreamingTokenDataset, batching: Batching) -> None:
        self._dataset, self._batching = dataset, batching
        self.epochs = dataset._epochs

    def __len__(self) -> int:
        raise InvalidTypeError("a loader over a stream has no length")

    def identity(self) -> dict[str, Any]:
        return self._dataset._identity()

    def adopt_rows_of(self, saved: Mapping[str, Any]) -> bool:
        return False

    def notice_epoch(self) -> None:
        """The stream shares `epochs`, so there is nothing to notice or to tell."""

    tell_epoch = notice_epoch

    def is_spent(self, epoch: int, position: Position) -> bool:
        options = self._batching
        rest = self._dataset._batches(epoch, position, options.size, drop_last=options.drop_last, as_rank=0)
        return next(rest, None) is None

    def batches(self, epoch: int, position: Position) -> Iterator[Delivery]:
        options = self._batching
        batches = (
            (options.collate_fn(as_items(columns)) if options.collate_fn else _tensors(columns), None, after)
            for columns, after in self._dataset._batches(
                epoch, position, options.size, drop_last=options.drop_last, threads=max(options.workers, 1)
            )
        )
        return read_ahead(batches, BATCHES_AHEAD * options.workers) if options.workers else batches


def _gatherer(dataset: Any, batching: Batching) -> Callable[[Integers], Any]:
    """The fastest way to a batch. A subclass with its own `__getitem__` is asked for each item."""
    collate_fn, padding = batching.collate_fn, batching.padding
    if collate_fn is not None:
        return lambda rows: collate_fn([dataset[row] for row in rows.tolist()])
    getitem = type(dataset).__getitem__
    if getitem is TensorDataset.__getitem__:
        return column_gatherer(dataset.columns, padding)
    if getitem is MemoryMappedTextDataset.__getitem__:
        return lambda rows: _tensors(dataset._gather(rows))
    if getitem is PackedDataset.__getitem__:
        return lambda rows: {
            name: Tensor(value) if isinstance(value, np.ndarray) else value
            for name, value in dataset._gather(rows).items()
        }
    if isinstance(dataset, TokenArray | Tensor) or (
        isinstance(dataset, np.ndarray) and dataset.dtype.kind in "biufc"
    ):
        gather = column_gatherer(TensorDataset(dataset).columns, padding)
        return lambda rows: batch if len(batch := gather(rows)) > 1 else batch[0]
    return lambda rows: collate([dataset[row] for row in rows.tolist()], padding)


def _tensors(columns: Arrays) -> Tensor | tuple[Tensor, ...]:
    return Tensor(columns[0]) if len(columns) == 1 else tuple(map(Tensor, columns))

"""One order of samples for the whole job, dealt to its ranks."""

from collections.abc import Iterator, Sized

import numpy as np
from numpy.typing import NDArray

from flakemill._arguments import whole_number
from flakemill._permutation import Permutation
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.loading.epochs import Epochs
from flakemill.loading.ranks import checked_ranks

INDICES_AT_ONCE = 1 << 14


class DistributedSampler:
    """This rank's indices: every `num_replicas`th of an order that depends only on `seed` and the epoch.

    All ranks get as many, so that none waits in a collective: the order starts over to fill the last round,
    or `drop_last` drops that round. With `exact`, for evaluation, each sample is visited exactly once, and
    some ranks may get one fewer.
    """

    __module__ = "flakemill"

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        *,
        exact: bool = False,
    ) -> None:
        if not isinstance(dataset, Sized):
            raise InvalidTypeError(
                f"a sampler needs a dataset with a length, which a {type(dataset).__name__} lacks; "
                "a StreamingTokenDataset splits itself among the ranks"
            )
        if exact and drop_last:
            raise InvalidValueError("exact=True visits every sample, so drop_last must be False")
        self.num_replicas, self.rank = checked_ranks(num_replicas, rank)
        self._length, self._shuffle = len(dataset), bool(shuffle)
        self._seed = whole_number(seed, "seed", least=0)
        self._drop_last, self._exact = drop_last, exact
        self._epochs = Epochs()

    @property
    def epoch(self) -> int:
        return self._epochs.number

    def set_epoch(self, epoch: int) -> None:
        """Use this epoch's order from the next pass on."""
        self._epochs.choose(epoch)

    def __len__(self) -> int:
        return len(self._positions(0, self.rank))

    def __iter__(self) -> Iterator[int]:
        return (index for block in self._blocks(self.epoch, 0, INDICES_AT_ONCE) for index in block.tolist())

    def _positions(self, start: int, rank: int) -> range:
        """A rank's places in the job's order, once the first `start` have been used."""
        stop = self._length
        if self._drop_last:
            stop -= (stop - start) % self.num_replicas
        elif not self._exact:
            stop += (start - stop) % self.num_replicas
        return range(start + rank, stop, self.num_replicas)

    def _blocks(self, epoch: int, start: int, size: int) -> Iterator[NDArray[np.int64]]:
        order = Permutation(self._length, self._seed, epoch) if self._shuffle else None
        positions = self._positions(start, self.rank)
        for first in range(0, len(positions), size):
            part = positions[first : first + size]
            block = np.arange(len(part), dtype=np.int64) * part.step + part.start
            if part[-1] >= self._length:
                block %= self._length
            yield block if order is None else order[block]

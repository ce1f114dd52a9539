"""Shuffling as a function from a position to an index.

Saved loader states depend on these exact orders. They use integer arithmetic only, and none of NumPy's
generators, whose streams may change between its versions.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

# A Feistel network mixes a few bits badly, so short ranges are sorted by a hash instead.
LONGEST_SORTED = 1 << 16
ROUNDS = 8


class Permutation:
    """A shuffled `range(length)`, chosen by some integers, in constant memory."""

    def __init__(self, length: int, *keys: int) -> None:
        digest = hashlib.shake_128(",".join(map(str, keys)).encode()).digest(8 * ROUNDS)
        self._length, self._keys = length, np.frombuffer(digest, "<u8")
        self._table = None
        if length <= LONGEST_SORTED:
            # No two hashes are equal, so every sorting algorithm gives the same result.
            self._table = np.argsort(_mixed(np.arange(length, dtype=np.uint64) + self._keys[0]))

    def __getitem__(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._table is not None:
            return self._table[positions]
        indices = self._scrambled(positions.astype(np.uint64))
        # The network permutes up to a power of two. Following a cycle leads back into range.
        beyond = np.flatnonzero(indices >= np.uint64(self._length))
        while len(beyond):
            indices[beyond] = again = self._scrambled(indices[beyond])
            beyond = beyond[again >= np.uint64(self._length)]
        return indices.view(np.int64)

    def _scrambled(self, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
        bits = (self._length - 1).bit_length()
        low_bits = np.uint64(bits // 2)
        high, low = values >> low_bits, values & np.uint64((1 << bits // 2) - 1)
        for first, second in self._keys.reshape(-1, 2):
            high ^= _mixed(low + first) >> np.uint64(64 - (bits - bits // 2))
            low ^= _mixed(high + second) >> np.uint64(64 - bits // 2)
        high <<= low_bits
        high |= low
        return high


def shuffled_range(length: int, *keys: int) -> list[int]:
    return Permutation(length, *keys)[np.arange(length)].tolist()  # type: ignore[no-any-return]


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A one-to-one hash, in place, with SplitMix64's multipliers. Its high bits are the good ones."""
    values *= np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    return values

"""A set of millions of short texts, in a fifth of the memory that Python's would take."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

_PAGE = 128  # names
_PAGE_BITS = 24


def _hashes(names: Sequence[str]) -> NDArray[np.int64]:
    """With room for a page's number. They only say where to look, so their seed decides no result."""
    return np.fromiter(map(hash, names), np.int64, len(names)) >> _PAGE_BITS << _PAGE_BITS


class NameSet:
    """The names, which hold no line break, are joined into pages. A sorted index leads to a name's page."""

    def __init__(self, groups: Iterable[Sequence[str]]) -> None:
        self._pages: list[str] = []
        parts = [np.zeros(0, np.int64)]
        for names in groups:
            parts.append(_hashes(names) + len(self._pages) + np.arange(len(names)) // _PAGE)
            self._pages += [
                "\n".join(["", *names[at : at + _PAGE], ""]) for at in range(0, len(names), _PAGE)
            ]
        self._index = np.concatenate(parts)
        self._index.sort()

    def __len__(self) -> int:
        return len(self._index)

    def among(self, names: Sequence[str]) -> set[str]:
        """Those of the names that are in the set."""
        hashes = _hashes(names)
        firsts = self._index.searchsorted(hashes)
        ends = self._index.searchsorted(hashes | (1 << _PAGE_BITS) - 1, side="right")
        return {
            names[at]
            for at in np.flatnonzero(firsts < ends).tolist()
            if any(
                f"\n{names[at]}\n" in self._pages[entry - hashes[at]]
                for entry in self._index[firsts[at] : ends[at]]
            )
        }

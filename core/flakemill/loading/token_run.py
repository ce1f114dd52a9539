"""Reads several token files as one run of tokens."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError
from flakemill.tokens.array import TokenArray, documents_across, map_pair
from flakemill.tokens.document_ids import DocumentSpan
from flakemill.tokens.files import BIN, Pair
from flakemill.tokens.mapping import live_maps

# For the process. Linux allows 65,530 maps in all, so beyond this each read opens its file for a moment.
MOST_MAPPED = 1 << 15
MOST_INDEXES_OPEN = 1 << 10

Part = Pair | TokenArray | NDArray[Any] | None


class TokenRun:
    """The values of some pairs or arrays, end to end. Where a part is None, its stretch reads as all 1."""

    def __init__(self, parts: Sequence[Part], sizes: Sequence[int], width: int = 0, *_: object) -> None:
        """`width` is that of a window. A pickle from the first release passes one argument more."""
        self.parts, self._sizes, self._width = parts, sizes, width
        self._bounds = [0, *accumulate(sizes)]
        self._values = list(map(_values, parts, sizes))
        self.dtype = np.result_type(np.uint8, *{values.dtype for values in self._values})
        only = self._values[0] if len(parts) == 1 and not isinstance(self._values[0], Pair) else None
        self._windows = sliding_window_view(only, width) if width and only is not None else None
        self._views = [_view(values, self.dtype) for values in self._values]
        self._array_of = lru_cache(MOST_INDEXES_OPEN)(partial(_with_documents, parts))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process maps the files itself."""
        return TokenRun, (self.parts, self._sizes, self._width)

    def windows(self, starts: NDArray[np.int64]) -> NDArray[Any]:
        if self._windows is not None:
            return self._windows[starts]
        rows = np.empty((len(starts), self._width), self.dtype)
        for row, start in zip(rows, starts.tolist(), strict=True):
            done = 0
            while done < self._width:
                values = self._read(start + done, self._width - done)
                row[done : done + len(values)] = values
                done += len(values)
        return rows

    def joined(self, starts: Sequence[int], counts: Sequence[int]) -> bytes:
        """These stretches end to end, as `dtype`. Each lies within one part, as a document does."""
        # For short stretches, Python's own views and join take a third of the time of NumPy's.
        pieces: list[Any] = []
        for start, count in zip(starts, counts, strict=True):
            number = bisect_right(self._bounds, start) - 1
            if (view := self._views[number]) is None:
                pieces.append(np.ascontiguousarray(self._read(start, count), self.dtype))
            else:
                start -= self._bounds[number]
                pieces.append(view[start : start + count])
        return b"".join(pieces)

    def documents(self, start: int, count: int) -> list[DocumentSpan]:
        return documents_across(self._array_of, self._bounds, start, start + count)

    def _read(self, start: int, count: int) -> NDArray[Any]:
        """`count` values, or as many as are left of the part."""
        number = bisect_right(self._bounds, start) - 1
        values, start = self._values[number], start - self._bounds[number]
        if not isinstance(values, Pair):
            return values[start : start + count]
        size = values.dtype.itemsize
        with values.opened(BIN) as file:
            return np.frombuffer(os.pread(file.fileno(), count * size, start * size), values.dtype)


def _with_documents(parts: Sequence[Part], number: int) -> TokenArray:
    if isinstance(part := parts[number], Pair):
        return map_pair(part)
    if not isinstance(part, TokenArray):
        raise InvalidValueError("this dataset was pickled without its documents' bounds; make it again")
    return part


def _view(values: Pair | NDArray[Any], dtype: np.dtype[Any]) -> memoryview | None:
    is_ready = not isinstance(values, Pair) and values.flags.c_contiguous and values.dtype == dtype
    return memoryview(values) if is_ready else None  # type: ignore[arg-type]


def _values(part: Part, size: int) -> Pair | NDArray[Any]:
    if isinstance(part, TokenArray):
        return part.ids
    if part is None:
        return np.broadcast_to(np.uint8(1), size)
    return part.map_ids() if isinstance(part, Pair) and live_maps() < MOST_MAPPED else part

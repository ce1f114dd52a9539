"""Best-fit decreasing: the longest document first, each into the row with the least room that holds it.

Saved loader states depend on these exact rows. Documents of one length are placed together, into runs of
rows that have equal room, so the loop takes a step for each such run and not for each document.
"""

from array import array
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def best_fit(lengths: NDArray[Any], width: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The documents' numbers, row after row, and where each row starts in those. Lengths are 1 to `width`."""
    sizes, counts = np.unique(lengths, return_counts=True)
    steps = _steps(zip(sizes[::-1].tolist(), counts[::-1].tolist(), strict=True), width)
    firsts, runs, each = np.array(steps, np.int64).reshape(-1, 3).T
    narrow = np.min_scalar_type(len(lengths))  # as these arrays are most of the memory that a plan takes
    rows = np.repeat(counted_from(firsts, runs).astype(narrow), np.repeat(each, runs))  # longest first
    bounds = np.concatenate([[0], np.cumsum(np.bincount(rows))])
    places = np.argsort(rows, kind="stable").astype(narrow)
    del rows
    # NumPy sorts 16 bits in linear time.
    longest_first = np.argsort((width - lengths).astype(np.min_scalar_type(width)), kind="stable")
    return longest_first.astype(narrow)[places], bounds


def counted_from(firsts: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.int64]:
    """`range(first, first + count)` for each pair, end to end."""
    numbers = np.repeat(firsts - (np.cumsum(counts, dtype=np.int64) - counts), counts)
    numbers += np.arange(len(numbers))
    return numbers


def _steps(groups: Iterable[tuple[int, int]], width: int) -> "array[int]":
    """Triples: the first row of a run, the run's length, and how many documents each of its rows takes."""
    steps = array("q")
    rooms = [width]  # sorted
    runs = {width: deque([(0, 1 << 62)])}  # by room; empty rows never run out
    for length, left in groups:
        while left:
            place = bisect_left(rooms, length)
            room = rooms[place]
            first, count = runs[room].popleft()
            # A row that was the best fit stays so for as long as another of this length fits.
            each = min(room // length, left)
            taken = min(left // each, count)
            if taken < count:
                runs[room].appendleft((first + taken, count - taken))
            elif not runs[room]:
                del runs[room], rooms[place]
            steps.extend((first, taken, each))
            left -= taken * each
            if room := room - each * length:
                if room not in runs:
                    runs[room] = deque()
                    insort(rooms, room)
                runs[room].append((first, taken))
    return steps

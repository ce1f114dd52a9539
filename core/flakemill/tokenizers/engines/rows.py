"""Flat output for the encoders that are written in Python."""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def flatten(rows: Iterable[list[int]], id_limit: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Ids and offsets. The ids' width follows the vocabulary, not the ids that happen to occur."""
    ids, offsets = array("H" if id_limit <= 1 << 16 else "I"), array("q", [0])
    for row in rows:
        ids.fromlist(row)
        offsets.append(len(ids))
    return np.frombuffer(ids, ids.typecode), np.frombuffer(offsets, np.int64)

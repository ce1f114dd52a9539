"""Replaces some rows of a flat array of ids."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def splice(
    ids: NDArray[Any], offsets: NDArray[np.int64], rows: Mapping[int, NDArray[Any]]
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """New ids and offsets, in which each of `rows` takes the place of the row with its index."""
    if not rows:
        return ids, offsets
    parts, kept_from = [], 0
    growth = np.zeros_like(offsets)
    for index, row in sorted(rows.items()):
        parts += [ids[kept_from : offsets[index]], row]
        kept_from = offsets[index + 1]
        growth[index + 1] = len(row) - (kept_from - offsets[index])
    return np.concatenate([*parts, ids[kept_from:]]), offsets + growth.cumsum()

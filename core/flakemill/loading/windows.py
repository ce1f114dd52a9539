"""Windows of tokens, as both text datasets serve them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError

Arrays = tuple[NDArray[Any], ...]
Item = NDArray[Any] | Arrays


def as_columns(windows: NDArray[Any], targets: bool) -> Arrays:
    """Inputs, and targets if wanted. They share no memory, so masking one in place leaves the other."""
    if targets:
        return windows[:, :-1].astype(np.int64), windows[:, 1:].astype(np.int64)
    return (windows.astype(np.int64),)


def as_items(columns: Arrays) -> list[Item]:
    return list(columns[0]) if len(columns) == 1 else list(zip(*columns, strict=True))


def too_short(name: object, tokens: int, width: int) -> InvalidValueError:
    return InvalidValueError(f"{name} has {tokens:,} tokens, and one item needs {width:,}; lower seq_len")

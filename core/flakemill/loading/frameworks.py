"""Hands batches over as NumPy's arrays or PyTorch's tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from flakemill.errors import InvalidValueError
from flakemill.loading.tensor import Tensor


def converter(format: object) -> Callable[[Any], Any] | None:
    """A function that changes the type of each array in a batch, and copies none that it can share."""
    if format is None:
        return None
    if format == "numpy":
        return partial(_each_array, np.asarray)
    if format != "torch":
        raise InvalidValueError(f'format must be "torch", "numpy" or None, not {format!r}')
    try:
        import torch
    except ModuleNotFoundError:
        raise InvalidValueError('format="torch" needs PyTorch; install it, or use format="numpy"') from None
    return partial(_each_array, lambda array: torch.from_numpy(np.require(array, requirements=["W", "C"])))


def _each_array(convert: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, Tensor):
        return convert(batch.numpy())
    if isinstance(batch, np.ndarray) and batch.dtype.kind in "biufc":
        return convert(batch)
    if isinstance(batch, dict):
        return {key: _each_array(convert, value) for key, value in batch.items()}
    if isinstance(batch, tuple | list):
        values = (_each_array(convert, value) for value in batch)
        return type(batch)(*values) if hasattr(batch, "_fields") else type(batch)(values)
    return batch

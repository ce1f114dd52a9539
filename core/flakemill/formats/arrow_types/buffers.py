"""Simple arrays, to and from their buffers.

`pa.array` and `to_numpy` import pandas wherever it is installed, which takes longer than a small shard.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_NUMBERS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64}


def from_numpy(values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> Any:
    """An array of numbers or booleans, which is null where `present` is false."""
    data = _bits(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bits(present), data])


def to_numpy(array: Any) -> NDArray[np.int64]:
    """An array of integers, with 0 for null."""
    if not len(array):
        return np.zeros(0, np.int64)
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    numbers = np.frombuffer(data, str(array.type), rows.stop)[rows].astype(np.int64)
    if array.null_count:
        numbers *= np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return numbers


def plain_array(values: list[Any], kind: type) -> Any:
    """The values, which are None or of `kind`: str, bytes, bool, int or float. Raises OverflowError."""
    present = None
    if type(None) in map(type, values):
        present = np.array([value is not None for value in values])
        values = [kind() if value is None else value for value in values]
    if kind in _NUMBERS:
        return from_numpy(np.fromiter(values, _NUMBERS[kind], len(values)), present)
    pieces = list(map(str.encode, values)) if kind is str else values
    offsets = np.cumsum(np.fromiter(map(len, [b"", *pieces]), np.int64, len(pieces) + 1))
    if offsets[-1] >= 2**31:
        raise OverflowError("the values are too long")
    buffers = [_bits(present), pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(b"".join(pieces))]
    return pa.Array.from_buffers(pa.string() if kind is str else pa.binary(), len(values), buffers)


def text_sizes(array: Any) -> NDArray[np.int64]:
    """The bytes of each text or binary value, with 0 for null."""
    if array.type in (pa.string(), pa.binary()) and len(array) and not array.null_count:
        offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
        return np.diff(offsets).astype(np.int64)
    import pyarrow.compute as pc  # which is slow to import too

    return to_numpy(pc.binary_length(array.cast(pa.large_binary())))


def list_offsets(array: Any) -> NDArray[np.int64]:
    """Where each list starts in `array.flatten()`, and where the last one ends."""
    import pyarrow.compute as pc

    return np.concatenate([[0], np.cumsum(to_numpy(pc.list_value_length(array)))])


def _bits(flags: NDArray[Any] | None) -> Any:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))

"""Pickles of our classes: versioned plain data under a public name.

A pickle names the class and nothing else, so a restricted unpickler need only allow our public classes.
Its state is `(version, fields)`. An array in the fields is written as `(dtype, shape, bytes)`, little-endian,
because NumPy's own pickles name private modules that differ between its versions.
"""

import copyreg
import operator
import pickle
from typing import Any, ClassVar, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import FormatError, InvalidTypeError

T = TypeVar("T")

# Numbers that mean the same on every host: no long double, no objects.
PORTABLE_DTYPES = frozenset(
    ["|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8", "<c8", "<c16"]
)


class Versioned:
    """A base for public classes, which also set `__module__ = "flakemill"` and define the two methods.

    Fields may hold None, bool, int, float, str, bytes, arrays, other `Versioned` objects, and lists and dicts
    of these. Tuples come back as lists.
    """

    _STATE_VERSION: ClassVar[int] = 1

    def _state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: dict[str, Any], version: int) -> None:
        """Set up a blank instance. Whatever this raises about a bad value becomes a `FormatError`."""
        raise NotImplementedError

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        state = (self._STATE_VERSION, _pack(self._state(), operator.index(protocol)))
        # Pickle has an opcode for __newobj__, so that name does not appear in the file.
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: object) -> None:
        name = type(self).__name__
        match state:
            case (int(version), _) if version > self._STATE_VERSION:
                raise FormatError(
                    f"this pickled {name} has a newer format than version {self._STATE_VERSION}, "
                    "the latest that this flakemill reads; upgrade flakemill"
                )
            case (int(version), dict(fields)) if version >= 1:
                try:
                    self._restore(_unpack(fields), version)
                except KeyError as error:
                    raise FormatError(f"this pickled {name} is damaged: it lacks {error}") from error
                except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
                    raise FormatError(f"this pickled {name} is damaged: {error}") from error
                except RecursionError:
                    raise FormatError(f"this pickled {name} is damaged: it is nested too deeply") from None
            case _:
                raise FormatError(f"this pickled {name} is damaged: it has no version and fields")


def field(state: dict[str, Any], name: str, kind: type[T]) -> T:
    """One field of a state, checked for its type."""
    value = state[name]
    if not isinstance(value, kind):
        raise FormatError(f"{name!r} should be {kind.__name__}, not {type(value).__name__}")
    return value


def _pack(value: object, protocol: int) -> object:
    # Pickle writes a back-reference for an object that it has met before. Making everything afresh keeps
    # the bytes the same whether or not equal values happen to be one object.
    match value:
        case None | bool() | int() | float():
            return value
        case str():
            return value.encode("utf-8", "surrogatepass").decode("utf-8", "surrogatepass")
        case bytes():
            return bytes(memoryview(value))
        case list() | tuple():
            return [_pack(item, protocol) for item in value]
        case dict():
            return {_pack(key, protocol): _pack(item, protocol) for key, item in value.items()}
        case np.ndarray():
            return _pack_array(value, protocol)
        case Versioned():
            twin = object.__new__(type(value))
            vars(twin).update(vars(value))
            return twin
    raise InvalidTypeError(f"cannot pickle {type(value).__name__} as plain data")


def _pack_array(array: NDArray[Any], protocol: int) -> tuple[object, list[int], object]:
    dtype = array.dtype.newbyteorder("<")
    if dtype.str not in PORTABLE_DTYPES:
        raise InvalidTypeError(f"cannot pickle an array of {array.dtype} as plain data")
    data: object
    if protocol >= 5 and array.size:
        # Written from the array's own memory, and read back as a bytearray that the new array adopts.
        # Pickle would give a read-only array another opcode, so that one is copied.
        flat = np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"]).reshape(-1)
        data = pickle.PickleBuffer(flat.view(np.uint8).data)
    else:
        data = array.astype(dtype, copy=False).tobytes()
    return _pack(dtype.str, protocol), list(array.shape), data


def _unpack(value: Any) -> Any:
    match value:
        case list():
            return [_unpack(item) for item in value]
        case dict():
            return {key: _unpack(item) for key, item in value.items()}
        case tuple():
            return _unpack_array(*value)
    return value


def _unpack_array(dtype: str, shape: list[int], data: bytes) -> NDArray[Any]:
    if dtype not in PORTABLE_DTYPES or not isinstance(shape, list) or min(shape, default=0) < 0:
        raise FormatError("an array has an unknown type or shape")
    array = np.frombuffer(data, dtype).reshape(shape)
    # Writable whatever the protocol was, as PyTorch warns about read-only arrays.
    return np.require(array, array.dtype.newbyteorder("="), ["WRITEABLE", "ALIGNED"])


def state_of(value: Versioned) -> dict[str, Any]:
    """What a pickle of it holds."""
    return value._state()

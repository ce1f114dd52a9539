"""The names that a pickle may use, and what each stands for.

No real class or function is handed to a pickle, which could call it with any arguments or set its attributes.
Each name gives a new function that accepts only what `pickle.dump` writes.
"""

import collections
import datetime
import decimal
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flakemill

OUR_CLASSES = ("BPETokenizer", "SimpleTokenizer", "Tensor", "TensorDataset", "TokenArray", "Tokenizer")


class RefusedError(pickle.UnpicklingError):
    """The pickle may be sound, but holds something other than data."""


@dataclass
class PendingType:
    """A dtype that awaits its state."""

    code: str


class PendingArray:
    """An array that awaits its state."""


def _typed(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise pickle.UnpicklingError(f"it has {type(value).__name__} where {kinds[0].__name__} belongs")
    return value


def _latin1(text: str, encoding: str) -> bytes:
    if encoding not in ("latin1", "latin-1"):
        raise RefusedError(f"the codec {encoding!r}")
    return bytes(_typed(text, str), "latin-1")


def _bytearray(data: Any = b"", encoding: str | None = None) -> bytearray:
    return bytearray(_typed(data, bytes, memoryview) if encoding is None else _latin1(data, encoding))


def _defaultdict(factory: Any = None) -> collections.defaultdict[Any, Any]:
    return collections.defaultdict(factory and _FACTORIES[factory.__name__])


def _never_called(*_: object) -> None:
    raise RefusedError("a call of a type that data only names")


def _blank(cls: Any) -> Any:
    return cls()


_FACTORIES: dict[str, type] = {
    kind.__name__: kind for kind in (bool, dict, float, int, list, set, str, tuple)
}
_FACTORIES |= {"long": int, "unicode": str, "Counter": collections.Counter}

_BUILTINS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_FACTORIES, _never_called),  # named only as what a defaultdict makes
    "bytearray": _bytearray,
    "bytes": lambda: b"",
    "complex": complex,
    "frozenset": lambda items=(): frozenset(_typed(items, list, tuple)),
    "range": range,
    "set": lambda items=(): set(_typed(items, list, tuple)),
    "slice": slice,
    "xrange": range,
}

_PLAIN: dict[str, Callable[..., Any]] = {
    # Protocols 0 to 2 write Python 2's names.
    **{
        f"{module}.{name}": make for module in ("builtins", "__builtin__") for name, make in _BUILTINS.items()
    },
    "copy_reg.__newobj__": _blank,
    "copyreg.__newobj__": _blank,
    "_codecs.encode": _latin1,
    "collections.Counter": lambda counts=None: collections.Counter(_typed(counts or {}, dict)),
    "collections.OrderedDict": lambda items=(): collections.OrderedDict(_typed(items, list, tuple)),
    "collections.defaultdict": _defaultdict,
    "collections.deque": lambda items=(), limit=None: collections.deque(_typed(items, list, tuple), limit),
    "datetime.date": datetime.date,
    "datetime.datetime": datetime.datetime,
    "datetime.time": datetime.time,
    "datetime.timedelta": datetime.timedelta,
    "datetime.timezone": datetime.timezone,
    "decimal.Decimal": decimal.Decimal,
}


def finish_type(pending: PendingType, state: tuple[Any, ...]) -> np.dtype[Any]:
    """Make a dtype anew. NumPy's own way believes the pickle's flags, and would take bytes for pointers."""
    _, order, subarray, names, fields, size, *rest = state
    kind = pending.code[:1]
    if order not in ("<", ">", "|", "=") or not (kind.isalpha() and pending.code[1:].isdigit()):
        raise pickle.UnpicklingError(f"it has the unknown NumPy type {pending.code!r}")
    dtype: np.dtype[Any]
    if kind == "O":
        return np.dtype(object)
    if subarray is not None:
        dtype = np.dtype((_typed(subarray[0], np.dtype), subarray[1]))
    elif names is not None:
        formats, offsets = ([fields[name][part] for name in names] for part in (0, 1))
        dtype = np.dtype({"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size})
    elif kind in "Mm":
        unit, step = rest[2][1][:2]
        dtype = np.dtype(order + pending.code + ("" if unit == b"generic" else f"[{step:d}{unit.decode()}]"))
    else:
        dtype = np.dtype(order + pending.code)
    if dtype.hasobject:
        raise RefusedError("a structured NumPy type with Python objects in it")
    return dtype


def finish_array(state: tuple[Any, ...]) -> NDArray[Any]:
    shape, dtype, fortran, data = state[-4:]
    if _typed(dtype, np.dtype).hasobject:
        # The items have been through the unpickler, and are listed in C's order whatever the layout.
        if len(_typed(data, list)) != math.prod(shape):
            raise pickle.UnpicklingError("an array's items do not fill its shape")
        items = np.fromiter(data, object, len(data)).astype(dtype, copy=False)
        return items.reshape(shape)
    writable = bytearray(data) if isinstance(data, bytes) else data
    return _from_buffer(writable, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> NDArray[Any]:
    if _typed(dtype, np.dtype).hasobject:
        raise pickle.UnpicklingError("it gives raw bytes for Python objects")
    _typed(data, bytes, bytearray, memoryview)
    flat = np.frombuffer(data, dtype) if dtype.itemsize else np.empty(math.prod(shape), dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _reconstruct(kind: Any, *_: object) -> PendingArray:
    if getattr(kind, "__name__", None) != "ndarray":
        raise RefusedError("a subclass of NumPy's array")
    return PendingArray()


def _scalar(dtype: Any, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C")[()]


_NUMPY_CORE: dict[str, Callable[..., Any]] = {
    "multiarray._reconstruct": _reconstruct,
    "multiarray.scalar": _scalar,
    "numeric._frombuffer": _from_buffer,
    "_internal._convert_to_stringdtype_kwargs": lambda coerce, *missing: np.dtypes.StringDType(
        coerce=bool(coerce), **({"na_object": missing[0]} if missing else {})
    ),
}

_NUMPY: dict[str, Callable[..., Any]] = {
    "numpy.dtype": lambda code, *_: PendingType(_typed(code, str)),
    "numpy.ndarray": _never_called,
    # NumPy 2 renamed the package.
    **{f"numpy.{core}.{name}": make for core in ("core", "_core") for name, make in _NUMPY_CORE.items()},
}


def stand_in(module: str, name: str, made: list[object]) -> Any:
    """What `module.name` means in a pickle. Blank objects of our classes are added to `made`."""
    if module == "flakemill" and name in OUR_CLASSES:
        real = getattr(flakemill, name)

        class Blank:
            # The object is not of this class, so no __init__ runs: Tokenizer's would open any path.
            def __new__(cls) -> Any:
                made.append(object.__new__(real))
                return made[-1]

        return Blank
    make = _PLAIN.get(f"{module}.{name}") or _NUMPY.get(f"{module}.{name}")
    if make is None:
        raise RefusedError(f"{module}.{name}")

    def call(*arguments: object) -> Any:
        return make(*arguments)

    call.__name__ = name
    return call

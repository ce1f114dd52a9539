"""Python's values as an Arrow array. Left to itself, Arrow makes the second value fit the first."""

import datetime
import decimal
import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

from flakemill.formats.arrow_types.buffers import from_numpy, plain_array
from flakemill.formats.arrow_types.casting import TypeConflictError, conform, family, list_of
from flakemill.formats.arrow_types.nanoseconds import nanoseconds_of
from flakemill.formats.arrow_types.plain_values import as_json, is_pandas_null
from flakemill.formats.arrow_types.to_python import is_json

# The first that fits counts.
_KINDS: dict[str, Any] = {
    "bool": bool | np.bool_,
    "timedelta": datetime.timedelta | np.timedelta64,
    "int": int | np.integer,
    "float": float | np.floating,
    "Decimal": decimal.Decimal,
    "str": str,
    "bytes": bytes | bytearray | memoryview,
    "datetime": datetime.datetime,
    "time": datetime.time,
    "dict": Mapping,
    "list": list | tuple | np.ndarray,
}


def array_of(values: list[Any], hint: Any, path: str) -> Any:
    """The values with the type `hint` if that holds them exactly, and otherwise with a type of their own."""
    if hint is not None:
        with suppress(TypeConflictError):
            return conform(inferred(values, hint, path), hint, path)
    return inferred(values, None, path)


def inferred(values: list[Any], hint: Any, path: str) -> Any:
    """`hint` tells only what values cannot: that they are a map or JSON."""
    try:
        return _inferred(values, hint, path)
    except (pa.ArrowException, OverflowError, TypeError, ValueError, RecursionError) as error:
        raise TypeConflictError(path, error) from None


def _inferred(values: list[Any], hint: Any, path: str) -> Any:
    classes = set(map(type, values)) - {type(None)}
    if nulls := set(filter(is_pandas_null, classes)):
        values, classes = [None if type(value) in nulls else value for value in values], classes - nulls
    if not classes:
        return pa.nulls(len(values))
    if is_json(hint):
        texts = [None if it is None else json.dumps(it, ensure_ascii=False, default=as_json) for it in values]
        return pa.ExtensionArray.from_storage(hint, pa.array(texts, hint.storage_type))
    if any(hasattr(it, "tolist") and not issubclass(it, np.generic | memoryview) for it in classes):
        values = list(map(_from_array, values))
        classes = set(map(type, values)) - {type(None)}
    kinds = {next((name for name in _KINDS if issubclass(it, _KINDS[name])), it.__name__) for it in classes}
    hint = getattr(hint, "storage_type", hint)
    if hint is not None and family(hint) == "map" and kinds <= {"dict", "list"}:
        return _maps(values, hint, path)
    if len(kinds) > 1 and kinds not in ({"int", "float"}, {"int", "Decimal"}):
        raise TypeError(f"it holds both {' and '.join(sorted(kinds))}")
    if kinds == {"dict"}:
        return _structs(values, hint, path)
    if kinds == {"list"}:
        return _lists(values, classes, getattr(hint, "value_type", None), path)
    if kinds & {"set", "frozenset"}:
        raise TypeError("a set has no order")
    if len(classes) > 1 and kinds <= {"int", "float", "Decimal"}:
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if kinds == {"int", "Decimal"}:  # or Arrow leaves no room for the integers' digits
        values = [None if value is None else decimal.Decimal(value) for value in values]
    if classes == {int, float} and all(type(it) is not int or abs(it) <= 2**53 for it in values):
        classes = {float}
    with suppress(OverflowError):
        if len(classes) == 1 and (plain := classes.pop()) in (str, bytes, bool, int, float):
            return plain_array(values, plain)
    if kinds == {"int"}:
        try:
            return pa.array(values)
        except OverflowError:
            return pa.array(values, pa.uint64())
    return _times(values) if kinds & {"datetime", "timedelta", "time"} else pa.array(values)


def _from_array(value: Any) -> Any:
    """Tensors and the like, as NumPy's arrays or scalars."""
    if isinstance(value, np.ma.MaskedArray):
        return value.tolist()
    return np.asarray(value)[()] if hasattr(value, "tolist") else value


def _nulls(values: list[Any]) -> Any:
    nulls = [value is None for value in values]
    return plain_array(nulls, bool) if any(nulls) else None


def _offsets(values: list[Any]) -> Any:
    return from_numpy(np.array([0, *accumulate(0 if it is None else len(it) for it in values)], np.int32))


def _structs(values: list[Any], hint: Any, path: str) -> Any:
    names = list(dict.fromkeys(chain.from_iterable(filter(None, values))))
    if not all(isinstance(name, str) for name in names):
        raise TypeError("the keys of a dict must be strings, unless schema= makes it a map")
    if not names:
        return pa.array([None if value is None else {} for value in values], pa.struct([]))
    hints = (
        {field.name: field.type for field in hint} if hint is not None and family(hint) == "struct" else {}
    )
    children = [
        inferred([value.get(name) if value else None for value in values], hints.get(name), f"{path}.{name}")
        for name in names
    ]
    return pa.StructArray.from_arrays(children, names, mask=_nulls(values))


def _lists(values: list[Any], classes: set[type], hint: Any, path: str) -> Any:
    lists = [value for value in values if value is not None]
    shapes = {(it.ndim, it.dtype) for it in lists} if classes == {np.ndarray} else set()
    if len(shapes) == 1 and lists[0].ndim == 1 and lists[0].dtype.kind in "biuf":
        items = from_numpy(np.concatenate(lists))
    else:
        items = inferred(list(chain.from_iterable(lists)), hint, path)
    return pa.ListArray.from_arrays(_offsets(values), items, list_of(items.type), mask=_nulls(values))


def _maps(values: list[Any], hint: Any, path: str) -> Any:
    pairs = [
        pair for it in values if it is not None for pair in (it.items() if isinstance(it, Mapping) else it)
    ]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("a map must be a dict, or a list of pairs")
    keys = array_of([key for key, _ in pairs], hint.key_type, path)
    items = array_of([item for _, item in pairs], hint.item_type, path)
    return pa.MapArray.from_arrays(_offsets(values), keys, items, mask=_nulls(values))


def _times(values: list[Any]) -> Any:
    present = [value for value in values if value is not None]
    zones = {getattr(value, "tzinfo", None) for value in present}
    if zones != {None} and (None in zones or isinstance(present[0], datetime.time)):
        raise TypeError("only some of its times have a zone" if None in zones else "a time of day has a zone")
    array = pa.array(values)
    # pandas keeps nanoseconds in an attribute that Arrow reads only when asked to.
    is_fine = any(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0) for value in present)
    if pa.types.is_time(array.type) and is_fine:
        return pa.array([None if it is None else nanoseconds_of(it) for it in values], pa.time64("ns"))
    if pa.types.is_timestamp(array.type) and (is_fine or len(zones) > 1):
        return pa.array(
            values, pa.timestamp("ns" if is_fine else "us", "UTC" if len(zones) > 1 else array.type.tz)
        )
    return pa.array(values, pa.duration("ns")) if is_fine else array

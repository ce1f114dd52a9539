"""Records as JSON, spelt as the standard library spells them."""

import datetime
import decimal
import json
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

_ADVICE: dict[type, str] = {bytes: "Decode it, or write Parquet.", set: "Make it a sorted list."}
_BLOCK = 1 << 17
_Depth = int  # a name that Cython does not see through, so that the .pxd can make it a C integer


def is_pandas_null(kind: Any) -> bool:  # for `type`, Cython would refuse a class with a metaclass
    return kind.__name__ in ("NaTType", "NAType")


def as_json(value: Any) -> Any:
    if is_pandas_null(type(value)):
        return None
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "M" and value.ndim:  # NumPy's times. With nanoseconds, `tolist` makes bare numbers of them.
        return list(value)
    if kind == "M" and isinstance(value.tolist(), int):
        return str(value)
    if kind != "m" and hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    advice = _ADVICE.get(type(value), "Convert it.")
    raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}. {advice}")


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_json)


def spelt(record: Mapping[str, Any]) -> bytes:
    # Only a lone surrogate fails, and Python's escape for one is JSON's too.
    return _ENCODER.encode(dict(record)).encode(errors="backslashreplace")


def write_lines(
    records: Iterable[Any], write: Callable[[bytearray], object], spell: Callable[[int, Any], bytes]
) -> int:
    """Return the number of records. msgspec writes those that it spells as the standard library does.

    `spell` gets the others, each with its number.
    """
    encode_into, lines, count = None, bytearray(), 0
    with suppress(ImportError):
        from msgspec.json import Encoder

        encode_into = Encoder().encode_into
    for record in records:
        count += 1
        if not _appended(record, lines, encode_into):
            lines += spell(count, record)
        lines.append(10)
        if len(lines) >= _BLOCK:
            write(lines)
            lines.clear()
    write(lines)
    return count


def _appended(record: Any, lines: bytearray, encode_into: Any) -> bool:
    if encode_into is None or type(record) is not dict or not _is_spelt_alike(record, 0):
        return False
    start = len(lines)
    try:
        encode_into(record, lines, -1)
    except (ValueError, OverflowError):
        del lines[start:]
        return False
    return True


def _is_spelt_alike(value: Any, depth: _Depth) -> bool:
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return True
    if kind is float:  # they differ in exponents and in what is not finite
        size = abs(value)
        return bool(size == 0 or 1e-4 <= size < 1e16)
    if depth > 32:
        return False
    if kind is dict:
        for name, item in value.items():
            if type(name) is not str or not _is_spelt_alike(item, depth + 1):
                return False
    elif kind is list:
        for item in value:
            if not _is_spelt_alike(item, depth + 1):
                return False
    return kind is dict or kind is list

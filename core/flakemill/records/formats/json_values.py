"""Records as JSON, spelt as the standard library spells them."""

import datetime
import decimal
import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_ADVICE: dict[type, str] = {bytes: "Decode it, or write Parquet.", set: "Make it a sorted list."}
_Depth = int  # a name that Cython does not see through, so that the .pxd can make it a C integer


def as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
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


class LineEncoder:
    """Appends records to `lines`. msgspec writes those that it spells as the standard library does."""

    def __init__(self) -> None:
        self.lines = bytearray()
        self._encode_into: Any = None
        with suppress(ImportError):
            from msgspec.json import Encoder

            self._encode_into = Encoder().encode_into

    def add_plain(self, record: Any) -> bool:
        """Add a dict of ordinary values, or return False."""
        if self._encode_into is None or type(record) is not dict or not _is_spelt_alike(record, 0):
            return False
        start = len(self.lines)
        try:
            self._encode_into(record, self.lines, -1)
        except (ValueError, OverflowError):
            del self.lines[start:]
            return False
        self.lines.append(10)
        return True

    def add(self, record: Any) -> None:
        # Only a lone surrogate fails, and Python's escape for one is JSON's too.
        self.lines += _ENCODER.encode(dict(record)).encode(errors="backslashreplace") + b"\n"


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

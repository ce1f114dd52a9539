"""Records as JSON, spelt as the standard library spells them."""

import datetime
import decimal
import json
import uuid
from collections.abc import Callable, Mapping
from typing import Any

_ADVICE: dict[type, str] = {bytes: "Decode it, or write Parquet.", set: "Make it a sorted list."}
_ALIKE = frozenset({str, int, bool, type(None)})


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


def _encode(value: Any) -> bytes:
    # Only a lone surrogate fails, and Python's escape for one is JSON's too.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def fast_encoder() -> Callable[[dict[str, Any]], bytes]:
    """The same bytes as `_encode`: msgspec gets only the values that the two spell alike, so no floats."""
    try:
        from msgspec import Raw, json
    except ImportError:
        return _encode

    def encode(record: dict[str, Any]) -> bytes:
        fields = {
            name: value if type(value) in _ALIKE else Raw(_encode(value)) for name, value in record.items()
        }
        try:
            return json.encode(fields)
        except (TypeError, ValueError, OverflowError):
            return _encode(record)

    return encode

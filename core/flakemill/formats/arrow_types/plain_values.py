"""The values of NumPy, pandas and the standard library, as JSON can hold them."""

import datetime
import decimal
import uuid
from collections.abc import Mapping
from typing import Any

_ADVICE: dict[type, str] = {bytes: "Decode it, or write Parquet.", set: "Make it a sorted list."}


def is_pandas_null(kind: type) -> bool:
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

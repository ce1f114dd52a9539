"""The caller's values, made into JSON's types."""

import json
import math
from collections.abc import Mapping
from datetime import date
from typing import Any

from flakemill._arguments import checked_text
from flakemill.errors import InvalidTypeError, InvalidValueError

MAX_DEPTH = 100


def plain(value: Any, name: str, depth: int = 0) -> Any:
    """A copy made of JSON's types alone, so that a template can reach no method of the caller's objects."""
    if depth > MAX_DEPTH:
        raise InvalidValueError(f"{name[:40]}... is nested more than {MAX_DEPTH} deep")
    if isinstance(value, str):
        return str.__str__(checked_text(value, name))
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {
            plain(key, name, depth + 1): plain(item, f"{name}[{key!r}]", depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(item, f"{name}[{index}]", depth + 1) for index, item in enumerate(value)]
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):  # what pandas makes of a list or a number
        return plain(value.tolist(), name, depth + 1)
    raise InvalidTypeError(f"{name} must be text, a number, a list or a dict, not {type(value).__name__}")


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # NaN is pandas' null


def without_nulls(value: Any, keep: str | None = None) -> Any:
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item is not None or key == keep}
        return {key: without_nulls(item, keep) for key, item in kept.items()}
    return [without_nulls(item, keep) for item in value] if isinstance(value, list) else value


def from_json(value: Any, name: str) -> Any:
    """Tables often hold values of varying shape as JSON text."""
    try:
        return plain(json.loads(value), name) if isinstance(value, str) else value
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidValueError(f"{name} is text, but not JSON: {error}") from None

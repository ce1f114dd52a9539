"""Reads the texts and ids that callers pass. The compiled core reads them itself, by the same rules."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from flakemill._arguments import checked_text
from flakemill.errors import InvalidTypeError, OutOfRangeError

ARROW_ROWS_AT_ONCE = 4096


def each_text(texts: Any, *, nested: bool = False, name: str = "texts") -> Iterator[str]:
    """The strings of an iterable or a column. With `nested`, an item may be such a collection too."""
    if nested and isinstance(texts, str):
        texts = [texts]
    if not _is_collection(texts):
        raise InvalidTypeError(f"{name} must be a list or a column of str, not {type(texts).__name__}")
    for index, item in enumerate(_arrow_values(texts) if hasattr(texts, "to_pylist") else texts):
        if nested and _is_collection(item):
            yield from each_text(item, name=f"{name}[{index}]")
        else:
            yield checked_text(item, f"{name}[{index}]")


def _is_collection(value: object) -> bool:
    # Iterating over a mapping would silently give its keys.
    iterable = isinstance(value, Iterable) or hasattr(value, "__getitem__")
    return iterable and not isinstance(value, str | bytes | bytearray | Mapping)


def _arrow_values(column: Any) -> Iterator[object]:
    for start in range(0, len(column), ARROW_ROWS_AT_ONCE):
        yield from column.slice(start, ARROW_ROWS_AT_ONCE).to_pylist()


def checked_ids(ids: Any, limit: int) -> list[int]:
    """A list of the ids, each of which is below `limit`."""
    if hasattr(ids, "tolist"):
        ids = ids.tolist()
    if not _is_collection(ids):
        raise InvalidTypeError(f"ids must be a list or an array of integers, not {type(ids).__name__}")
    checked = []
    for index, item in enumerate(ids):
        try:
            value = operator.index(item)
        except TypeError:
            raise InvalidTypeError(f"ids[{index}] must be an integer, not {type(item).__name__}") from None
        if not 0 <= value < limit:
            raise OutOfRangeError(f"ids[{index}] is {value}, but ids run from 0 to {limit - 1}")
        checked.append(value)
    return checked

"""Checks of what callers pass. The compiled core reads texts and ids itself, by the same rules."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from flakemill.errors import InvalidTypeError, InvalidValueError, OutOfRangeError

ARROW_ROWS_AT_ONCE = 4096


def whole_number(value: Any, name: str, *, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InvalidTypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise InvalidValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def thread_count(threads: int | None) -> int:
    """`None` means the cores that Nix grants a build, or else all that this process may use."""
    if threads is not None:
        return whole_number(threads, "threads", least=1)
    granted = os.environ.get("NIX_BUILD_CORES", "")
    if granted.isdecimal() and int(granted) > 0:  # Nix says 0 for "all"
        return int(granted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checked_text(text: object, name: str = "the text") -> str:
    if not isinstance(text, str):
        raise InvalidTypeError(f"{name} must be a str, not {type(text).__name__}")
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        raise InvalidValueError(
            f"{name} holds the lone surrogate U+{ord(text[error.start]):04X} at position {error.start}, "
            "which is not Unicode text"
        ) from None
    return text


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


def training_texts(corpus: object, progress: Callable[[int], object]) -> Iterator[str]:
    """The strings of a corpus, with a report of the characters read so far after each."""
    characters = 0
    for text in each_text(corpus, nested=True):
        yield text
        progress(characters := characters + len(text))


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

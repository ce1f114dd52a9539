"""Checks of what callers pass."""

import operator
import os
from typing import Any

from flakemill.errors import InvalidTypeError, InvalidValueError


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

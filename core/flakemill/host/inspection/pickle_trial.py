"""Whether a pickle can be looked at in a time that suits its size.

A few bytes can ask for gigabytes, or for a hash that never ends or overflows the stack, all inside the
unpickler. So a child process loads the file first, under limits.
"""

import faulthandler
import math
import os
import resource
import sys
import warnings
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flakemill._pickling import Versioned
from flakemill.errors import FormatError
from flakemill.results import pickles

_DEEPEST = 100
_LONGEST_INTEGER = 14_000  # bits, which is under the 4,300 digits that Python prints
# Shared parts count each time that they occur, as printing and comparing visit them each time.
_ITEMS, _ITEMS_PER_BYTE = 1 << 20, 16
_SECONDS, _BYTES_PER_SECOND = 2, 1 << 20
_MEMORY, _MEMORY_PER_BYTE = 1 << 30, 100
_SMALL = (type(None), bool, float)


class _OddError(Exception):
    pass


def require_safe_to_open(path: Path, *, whole: bool = True) -> None:
    """Does nothing for other files, or for a damaged pickle, of which opening it will tell."""
    if path.suffix not in pickles.SUFFIXES:
        return
    status = path.stat()
    if problem := _problem(path, status.st_size, status.st_ctime_ns, whole):
        raise FormatError(f"{path} was not opened, as {problem}. If you trust it, use flakemill.load.")


@cache
def _problem(path: Path, size: int, _changed: int, whole: bool) -> str:
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of NumPy's idle threads
        child = os.fork()
    if not child:
        try:
            _limit_this_process(size)
            os.write(writing, _try(path, size, whole).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answer:
        problem = answer.read()
    return (
        "loading it takes far more time or stack than its size calls for"
        if os.waitpid(child, 0)[1]
        else problem
    )


def _limit_this_process(size: int) -> None:
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: _SECONDS + size // _BYTES_PER_SECOND}
    with suppress(FileNotFoundError):  # macOS, which has no such limit either
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        limits[resource.RLIMIT_AS] = mapped + _MEMORY + _MEMORY_PER_BYTE * size
    for kind, limit in limits.items():
        with suppress(ValueError):  # the user's own limit is lower
            resource.setrlimit(kind, (limit, limit))
    faulthandler.disable()


def _try(path: Path, size: int, whole: bool) -> str:
    try:
        if _extent(pickles.open_pickle(path, whole=whole), 0, {})[0] > _ITEMS + _ITEMS_PER_BYTE * size:
            return "its shared or empty parts unfold to far more than its size"
    except _OddError as error:
        return str(error)
    except (FormatError, MemoryError) as error:
        if isinstance(error.__cause__ or error, MemoryError):
            return "loading it takes far more memory than its size calls for"
    return ""


def _extent(value: Any, level: int, seen: dict[int, tuple[int, int, object]]) -> tuple[int, int]:
    """How many items the value unfolds to, and how deep it goes."""
    if isinstance(value, str | bytes | bytearray | memoryview):
        return 1 + len(value) // 64, 0
    if isinstance(value, int):
        if value.bit_length() > _LONGEST_INTEGER:
            raise _OddError("it holds an integer too long to print")
        return 1 + value.bit_length() // 64, 0
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        _require_characters(np.asarray(value))
        return max(value.nbytes // 64, _cells(value.shape, value.dtype)), 0
    if not (parts := _parts(value)):
        return max(1, _cells(value.shape, value.dtype) if isinstance(value, np.ndarray) else 1), 0
    if id(value) not in seen and level < _DEEPEST:
        items, depth = len(parts), 0
        for part in parts:
            if type(part) not in _SMALL and not (type(part) is int and part.bit_length() < 64):
                more, below = _extent(part, level + 1, seen)
                items, depth = items + more, max(depth, below)
        seen[id(value)] = items, depth + 1, value  # held, so that its id is not used again
    if id(value) not in seen or seen[id(value)][1] > _DEEPEST:
        raise _OddError(f"it holds itself, or is nested more than {_DEEPEST} deep")
    return seen[id(value)][:2]


def _require_characters(array: Any) -> None:
    """NumPy makes a string of any numbers, and Python then fails on it."""
    for name in array.dtype.names or ():
        _require_characters(array[name])
    if array.dtype.kind == "U" and array.nbytes:
        points = np.ascontiguousarray(array).view(f"{array.dtype.byteorder}u4")
        if points.max() > sys.maxunicode:
            raise _OddError("it holds an array of strings that are not text")


def _cells(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    """An array with no bytes may still have any number of rows."""
    cell = sum(_cells(dtype[name].shape, dtype[name].base) for name in dtype.names or ())
    return math.prod(shape[: shape.index(0)] if 0 in shape else shape) * max(cell, 1)


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, range | slice):
        return value.start, value.stop, value.step
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    return list(vars(value).values()) if isinstance(value, Versioned) else ()

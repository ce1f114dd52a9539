"""Opening a pickle without running code from it. allowed.py lists what it may hold."""

import mmap
import pickle
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np

from flakemill._pickling import PORTABLE_DTYPES, Versioned
from flakemill.errors import FormatError
from flakemill.results import allowed

# Pickle writes byte strings of this size outside its frames, so they lie in the file in one piece.
_LARGE = 1 << 16
_STRUCTURE_LIMIT = 4 << 20


class _NeedsNumPyError(Exception):
    pass


class NotMappableError(Exception):
    """The pickle is mostly small objects, so it can only be loaded whole."""


class _QuickUnpickler(pickle.Unpickler):
    """Python's compiled unpickler. It cannot vet a state, so it leaves NumPy's objects to the next class."""

    made: list[object]

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy":
            raise _NeedsNumPyError
        return allowed.stand_in(module, name, self.made)


class _VettingUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    made: list[object]
    stack: list[Any]
    memo: dict[int, Any]

    def find_class(self, module: str, name: str) -> Any:
        return allowed.stand_in(module, name, self.made)

    def build(self) -> None:
        state, blank = self.stack.pop(), self.stack[-1]
        if isinstance(blank, Versioned):
            blank.__setstate__(self.adopt(state))
            return
        if isinstance(blank, allowed.PendingType):
            self.stack[-1] = allowed.finish_type(blank, state)
        elif isinstance(blank, allowed.PendingArray):
            self.stack[-1] = allowed.finish_array(state)
        else:
            raise allowed.RefusedError(f"attributes set on {type(blank).__name__}")
        for key in reversed(self.memo):
            if self.memo[key] is blank:
                self.memo[key] = self.stack[-1]
                break

    def adopt(self, state: Any) -> Any:
        return state

    dispatch[pickle.BUILD[0]] = build


class _MappingUnpickler(_VettingUnpickler):
    """Leaves large byte strings, and so the arrays made of them, in the file."""

    dispatch = dict(_VettingUnpickler.dispatch)  # noqa: RUF012
    read: Callable[[int], bytes]

    def __init__(self, mapped: mmap.mmap) -> None:
        self._mapped = mapped
        super().__init__(_Metered(mapped))

    def byte_string(self, header: str) -> None:
        (size,) = struct.unpack(header, self.read(struct.calcsize(header)))
        frame = self._unframer.current_frame  # type: ignore[attr-defined]
        if size < _LARGE or (frame and frame.tell() < len(frame.getbuffer())):
            self.stack.append(self.read(size))
            return
        start = self._mapped.tell()
        self._mapped.seek(start + size)
        self.stack.append(memoryview(self._mapped)[start : start + size])

    def adopt(self, state: Any) -> Any:
        # Our classes would copy an array that is read-only or unaligned, but take a finished one as it is.
        match state:
            case tuple((str(dtype), list(shape), memoryview() as data)) if dtype in PORTABLE_DTYPES:
                return np.frombuffer(data, dtype).reshape(shape)
            case tuple() | list():
                return type(state)(map(self.adopt, state))
            case dict():
                return {key: self.adopt(value) for key, value in state.items()}
        return bytes(state) if isinstance(state, memoryview) else state

    dispatch[pickle.BINBYTES[0]] = lambda self: self.byte_string("<I")
    dispatch[pickle.BINBYTES8[0]] = dispatch[pickle.BYTEARRAY8[0]] = lambda self: self.byte_string("<Q")


class _Metered:
    def __init__(self, mapped: mmap.mmap) -> None:
        self._mapped, self._left = mapped, _STRUCTURE_LIMIT

    def read(self, size: int, /) -> bytes:
        self._left -= size
        if self._left < 0:
            raise NotMappableError
        return self._mapped.read(size)

    def readline(self) -> bytes:
        return self.read(self._mapped.find(b"\n") + 1 - self._mapped.tell())


def _run(unpickler: _QuickUnpickler | _VettingUnpickler) -> Any:
    unpickler.made = []
    content = unpickler.load()
    if blank := [item for item in unpickler.made if not vars(item)]:
        raise pickle.UnpicklingError(f"its {type(blank[0]).__name__} has no content")
    return content


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except allowed.RefusedError as error:
        advice = (
            "Only the script that defined it could open it: store its fields in a dict instead."
            if str(error).startswith("__main__.")
            else "If you trust the file, open it with pickle.load."
        )
        raise FormatError(
            f"{path} holds {error}, which is not plain data, a NumPy array or a flakemill class, "
            f"and could run code. {advice}"
        ) from None
    except (NotMappableError, OSError):
        raise
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error
    except Exception as error:  # pickle names no closed set of errors for a damaged file
        raise FormatError(
            f"{path} is damaged or is not a pickle ({str(error) or type(error).__name__})."
        ) from error


def read_pickle(file: BinaryIO, path: Path) -> Any:
    with _explained(path):
        try:
            file.seek(0)
            return _run(_QuickUnpickler(file))
        except _NeedsNumPyError:
            pass
        file.seek(0)
        return _run(_VettingUnpickler(file))


def map_pickle(path: Path) -> Any:
    """The content, with its large arrays as read-only views of the file, and large bytes as memoryviews."""
    with path.open("rb") as file, _explained(path):
        return _run(_MappingUnpickler(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))

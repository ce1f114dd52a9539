"""Read-only memory maps that hold no file open.

Before 3.13, Python's own keep a descriptor each, and a process may have only about a thousand.
"""

import ctypes
import mmap
import os
import weakref
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_FAILED = ctypes.c_void_p(-1).value


class _Map:
    """NumPy keeps this as the base of the array and of all its views."""

    def __init__(self, file: BinaryIO, dtype: np.dtype[Any], count: int) -> None:
        size = count * dtype.itemsize
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address == _FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)
        weakref.finalize(self, _libc.munmap, address, size).atexit = False  # a thread may still be reading
        self.__array_interface__ = {
            "version": 3,
            "shape": (count,),
            "typestr": dtype.str,
            "data": (address, True),
        }
        _live.add(self)


_live: weakref.WeakSet[_Map] = weakref.WeakSet()


def mapped(file: BinaryIO, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """The first `count` values of the file. They stay readable if it is closed, replaced or deleted."""
    return np.asarray(_Map(file, dtype, count)) if count else np.empty(0, dtype)


def live_maps() -> int:
    return len(_live)

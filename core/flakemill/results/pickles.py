"""Looking at a pickle that a step dropped."""

import mmap
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

SUFFIXES = (".pkl", ".pickle")

_SMALL = 16 << 20
# A class of the script, in protocols 0 to 3 and in the later ones. A literal start is quick to find.
_MAIN = re.compile(
    rb"__main__(?:(?<=c__main__)\n([\w.\x80-\xff]+)\n[pqr]|\x94\x8c.([\w.\x80-\xff]+?)\x94\x93)", re.DOTALL
)


def open_pickle(path: Path, *, whole: bool = True) -> Any:
    """The content, to look at. A large file's arrays stay on disk.

    One that is made of small objects is loaded whole. With `whole=False`, which is for finding our own
    classes, that gives None instead, as does a small file that names none of them.
    """
    from flakemill.results.unpickler import NotMappableError, map_pickle, read_pickle

    if path.stat().st_size > _SMALL:
        try:
            return map_pickle(path)
        except NotMappableError:
            if not whole:
                return None
    elif not whole and b"flakemill" not in path.read_bytes():
        return None
    with path.open("rb") as file:
        return read_pickle(file, path)


def refers_to_main(path: Path) -> list[str]:
    """Some names such as `__main__.Row` in a pickle or a PyTorch checkpoint. Any other file has none."""
    found = []
    with suppress(ValueError, OSError, zipfile.BadZipFile), path.open("rb") as file:
        head = file.read(2)
        if head == b"PK" and path.suffix in (".pt", ".pth", ".ckpt", ".bin"):
            with zipfile.ZipFile(file) as archive:
                members = [name for name in archive.namelist() if name.endswith("/data.pkl")]
                found = _MAIN.findall(b"".join(map(archive.read, members)))
        elif path.suffix in SUFFIXES or b"\x80\x02" <= head <= b"\x80\x05":
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                found = _MAIN.findall(mapped)
    return sorted({f"__main__.{b''.join(name).decode(errors='replace')}" for name in found})

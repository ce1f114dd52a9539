"""Looking at a pickle that a step dropped."""

import mmap
import pickletools
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

SUFFIXES = (".pkl", ".pickle")

_SMALL = 16 << 20
# How the module's name is written, as opposed to a mention of it in a longer text.
_MAIN = re.compile(rb"__main__(?:(?<=[ci]__main__)\n|(?<=\x8c\x08__main__)|(?<=X\x08\0\0\0__main__))")
_ENOUGH_OPCODES = 200_000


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
    """Names such as `__main__.Row` in a pickle or a PyTorch checkpoint. Any other file has none."""
    names: set[str] = set()
    # Whatever was found before a damaged part still counts.
    with suppress(ValueError, OSError, MemoryError, zipfile.BadZipFile), path.open("rb") as file:
        head = file.read(2)
        if head == b"PK" and path.suffix in (".pt", ".pth", ".ckpt", ".bin"):
            with zipfile.ZipFile(file) as archive:
                for member in archive.namelist():
                    if member.endswith("/data.pkl"):
                        with archive.open(member) as inner:
                            names.update(_main_names(inner))
        elif path.suffix in SUFFIXES or b"\x80\x02" <= head <= b"\x80\x05":
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                file.seek(0)
                # A file may hold several pickles, one after another.
                while not names and _MAIN.search(mapped, file.tell()):
                    names.update(_main_names(file))
    return sorted(names)


def _main_names(file: IO[bytes]) -> Iterator[str]:
    memo: dict[int, str] = {}
    memo_size, last_opcode = 0, None
    below: str | None = None
    top: str | None = None
    for number, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        name = opcode.name
        if name == "MEMOIZE" or name.endswith("PUT"):
            if top is not None:
                memo[memo_size if argument is None else argument] = top
            memo_size += 1
        elif name != "FRAME":
            if name in ("GLOBAL", "INST"):
                below, _, top = str(argument).partition(" ")
            if name in ("GLOBAL", "INST", "STACK_GLOBAL") and below == "__main__":
                last_opcode = number + _ENOUGH_OPCODES
                yield f"__main__.{top or '?'}"
            pushed = memo.get(argument) if name.endswith("GET") else argument  # type: ignore[arg-type]
            is_name = isinstance(pushed, str) and len(pushed) < 200 and pushed.replace(".", "").isidentifier()
            below, top = top, pushed if is_name else None
        # One name is enough for a warning, and the rest of a large file would take long.
        if last_opcode is not None and number > last_opcode:
            return

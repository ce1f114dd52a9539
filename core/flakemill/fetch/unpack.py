"""Unpacking a download, whatever its name says, without letting it write outside its folder."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, cast

from flakemill.errors import FormatError

# An archive may grow to the larger of these two. Each entry counts as a disk block besides its content.
_ALWAYS_ALLOWED = 4 << 30
_LARGEST_RATIO = 1000
_BLOCK = 4096
_DEEPEST = 200
_CHUNK = 1 << 20

# What the readers raise for damaged, encrypted or exotic input, and the file system for clashing names.
_FAILURES = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def unpack(archive: Path, name: str, folder: Path) -> None:
    """Unpack a zip, a tar or one compressed file (gzip, bzip2, xz, zstd) called `name` into a new folder."""
    folder.mkdir()
    try:
        _unpack(archive, name, _Tree(folder, max(_ALWAYS_ALLOWED, _LARGEST_RATIO * archive.stat().st_size)))
        if not any(files for _, _, files in os.walk(folder)):
            raise FormatError("it holds no files")
    except _FAILURES as error:
        shutil.rmtree(folder)
        raise FormatError(f"cannot unpack {name}: {str(error).rstrip('.')}.") from None


class _Tree:
    """The folder being filled. Links are made last, so that nothing is ever written through one."""

    def __init__(self, root: Path, limit: int) -> None:
        self._root = root.resolve()
        self._limit = self._left = limit
        self._links: dict[str, str] = {}

    def add_folder(self, name: str) -> None:
        self._place(name).mkdir(exist_ok=True)

    def add_file(self, name: str, content: IO[bytes], size: int = 0, mode: int = 0) -> None:
        self._check_room(size)
        path = self._place(name)
        path.unlink(missing_ok=True)  # as in tar, a later entry replaces an earlier one
        with path.open("xb") as file:
            while chunk := content.read(_CHUNK):
                self._spend(len(chunk))
                file.write(chunk)
        path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)

    def add_copy(self, name: str, original: str, mode: int) -> None:
        if self._place(original) != self._place(name):
            with self._place(original).open("rb") as content:
                self.add_file(name, content, mode=mode)

    def add_link(self, name: str, target: str) -> None:
        self._place(name)
        self._links[name] = target

    def finish(self) -> None:
        paths = {name: self._place(name) for name in self._links}
        for name, path in paths.items():
            path.symlink_to(self._links[name])
        for name, path in paths.items():
            if not Path(os.path.realpath(path)).is_relative_to(self._root):
                raise FormatError(f"the link {name!r} points outside the archive")

    def _place(self, name: str) -> Path:
        parts = name.split("/")
        if name.startswith("/") or ".." in parts:
            raise FormatError(f"the entry {name!r} lies outside the archive's folder")
        if len(parts) > _DEEPEST:
            raise FormatError(f"an entry lies more than {_DEEPEST} folders deep")
        self._spend(_BLOCK)
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _check_room(self, size: int) -> None:
        if size > self._left:
            raise FormatError(f"it grows past {self._limit:,} bytes, the limit for an archive of its size")

    def _spend(self, size: int) -> None:
        self._check_room(size)
        self._left -= size


def _unpack(archive: Path, name: str, tree: _Tree) -> None:
    with archive.open("rb") as file:
        start = file.read(tarfile.BLOCKSIZE)
    if _is_tar(start):
        with archive.open("rb") as content:
            _untar(content, tree)
    elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        _unzip(archive, tree)
    else:
        with _decompressed(archive, start) as content:
            holds_tar = _is_tar(content.read(tarfile.BLOCKSIZE))
        with _decompressed(archive, start) as content:
            if holds_tar:
                _untar(content, tree)
            else:
                tree.add_file(re.sub(r"(?i)(?<=.)\.(gz|gzip|bz2|xz|zst|zstd)$", "", name), content)
    tree.finish()


def _decompressed(archive: Path, start: bytes) -> IO[bytes]:
    if start.startswith(b"\x1f\x8b"):
        return cast("IO[bytes]", gzip.open(archive))
    if start.startswith(b"BZh"):
        return bz2.open(archive)
    if start.startswith(b"\xfd7zXZ\0"):
        return lzma.open(archive)
    if start.startswith(b"\x28\xb5\x2f\xfd") or start[1:4] == b"\x2a\x4d\x18":  # a frame, or a skippable one
        import pyarrow

        return cast("IO[bytes]", pyarrow.input_stream(str(archive), compression="zstd"))
    raise FormatError("it is not a zip, tar, gzip, bzip2, xz or zstd file")


def _is_tar(start: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _untar(content: IO[bytes], tree: _Tree) -> None:
    with tarfile.open(fileobj=content, mode="r|", encoding="utf-8") as tar:
        for member in tar:
            if member.isdir():
                tree.add_folder(member.name)
            elif member.issym():
                tree.add_link(member.name, member.linkname)
            elif member.islnk():
                tree.add_copy(member.name, member.linkname, member.mode)
            elif member.isreg():
                tree.add_file(
                    member.name, cast("IO[bytes]", tar.extractfile(member)), member.size, member.mode
                )
            else:
                raise FormatError(f"the entry {member.name!r} is not a file, a folder or a link")
        # tarfile takes a damaged header for the end. Reading on also reaches the compression's checksum.
        while chunk := cast("IO[bytes]", tar.fileobj).read(_CHUNK):
            if chunk.strip(b"\0"):
                raise FormatError("it is damaged, or more data follows its end")


def _unzip(archive: Path, tree: _Tree) -> None:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            name, mode = _zip_name(member), member.external_attr >> 16
            if name.startswith("__MACOSX/"):  # Finder's notes, which loaders would take for data
                continue
            if name.endswith("/"):
                tree.add_folder(name)
                continue
            with zipped.open(member) as content:
                if stat.S_ISLNK(mode):
                    tree.add_link(name, os.fsdecode(content.read(_BLOCK)))
                else:
                    tree.add_file(name, content, member.file_size, mode)


def _zip_name(member: zipfile.ZipInfo) -> str:
    made_on_windows, marked_utf8 = member.create_system == 0, member.flag_bits & 0x800
    name = member.filename.replace("\\", "/") if made_on_windows else member.filename
    try:  # many tools write UTF-8 without marking it
        return name if marked_utf8 else name.encode("cp437").decode()
    except UnicodeError:
        return name

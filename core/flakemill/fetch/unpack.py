"""Unpacking a download, whatever its name says. tarfile's data filter keeps every entry inside the folder."""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.formats.compression import COMPRESSIONS, compression_of, open_decompressed, read_chunks

# An archive may grow to the larger of these two. Each entry counts as a disk block besides its content.
_ALWAYS_ALLOWED = 4 << 30
_LARGEST_RATIO = 1000
_BLOCK = 4096
_DEEPEST = 200
_DEFLATE64 = 9

# What the readers raise for damaged, encrypted or exotic input, and the file system for clashing names.
_DAMAGE = (zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_FAILURES = (*_DAMAGE, OSError, EOFError, KeyError, ValueError, RuntimeError)


def unpack(archive: Path, name: str, folder: Path) -> None:
    """Unpack a zip, a tar or one compressed file (gzip, bzip2, xz, zstd) called `name` into a new folder."""
    folder.mkdir()
    try:
        _unpack(archive, Path(name), folder.resolve())
        paths = [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]
        if not paths:
            raise FormatError("it holds no files")
        for path in filter(Path.is_symlink, paths):  # a later link can change where an earlier one leads
            if not path.resolve().is_relative_to(folder.resolve()):
                raise FormatError(f"the link {path.name!r} points outside the archive")
    except _FAILURES as error:
        shutil.rmtree(folder)
        reason = str(error).replace(str(archive), "it").rstrip(".")
        raise FormatError(f"cannot unpack {name}: {reason}.") from None


class _Limits:
    def __init__(self, archive: Path) -> None:
        self._limit = self._left = max(_ALWAYS_ALLOWED, _LARGEST_RATIO * archive.stat().st_size)

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise FormatError(f"it grows past {self._limit:,} bytes, the limit for an archive of its size")

    def admit(self, member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo:
        if member.name.startswith("/"):
            raise tarfile.OutsideDestinationError(member, member.name)
        if member.name.count("/") >= _DEEPEST:
            raise FormatError(f"an entry lies more than {_DEEPEST} folders deep")
        self.spend(_BLOCK + member.size)
        member = tarfile.data_filter(member, folder)
        if member.isreg():  # as in tar, it replaces an earlier entry, and not what that links to
            Path(folder, member.name).unlink(missing_ok=True)
        return member


def _unpack(archive: Path, name: Path, folder: Path) -> None:
    limits = _Limits(archive)
    with open_decompressed(archive) as content:
        start = content.read(tarfile.BLOCKSIZE)
    if _is_tar(start):
        _untar(archive, folder, limits)
    elif compression_of(archive):
        with (folder / (name.stem if name.suffix.lower() in COMPRESSIONS else name)).open("wb") as file:
            for chunk in read_chunks(archive):
                limits.spend(file.write(chunk))
    elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                _unzip(zipped, member, folder, limits)
    else:
        raise FormatError("it is not a zip, tar, gzip, bzip2, xz or zstd file")


def _is_tar(start: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _untar(archive: Path, folder: Path, limits: _Limits) -> None:
    with open_decompressed(archive) as file, tarfile.open(fileobj=file, mode="r|", encoding="utf-8") as tar:
        tar.errorlevel = 2  # or it would pass over a link that it cannot make
        members = (each for each in tar if not (each.islnk() and each.linkname == each.name))  # packed twice
        tar.extractall(folder, members, filter=limits.admit)
        # tarfile takes a damaged header for the end. Reading on also reaches the compression's checksum.
        while tar.fileobj and (chunk := tar.fileobj.read(1 << 20)):
            if chunk.strip(b"\0"):
                raise FormatError("it is damaged, or more data follows its end")


def _unzip(zipped: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path, limits: _Limits) -> None:
    entry, mode = tarfile.TarInfo(_zip_name(member)), member.external_attr >> 16
    if entry.name.startswith("__MACOSX/"):  # Finder's notes, which loaders would take for data
        return
    if member.compress_type == _DEFLATE64:
        raise FormatError("it uses Deflate64, which Python cannot read. Unpack it with 7-Zip or unzip")
    with zipped.open(member) as content:
        entry.size = member.file_size
        if entry.name.endswith("/"):
            entry.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(mode):
            entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(content.read(_BLOCK))
        path = folder / limits.admit(entry, str(folder)).name
        (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if entry.issym():
            path.symlink_to(entry.linkname)
        elif entry.isreg():
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


def _zip_name(member: zipfile.ZipInfo) -> str:
    made_on_windows, marked_utf8 = member.create_system == 0, member.flag_bits & 0x800
    name = member.filename.replace("\\", "/") if made_on_windows else member.filename
    try:  # many tools write UTF-8 without marking it
        return name if marked_utf8 else name.encode("cp437").decode()
    except UnicodeError:
        return name

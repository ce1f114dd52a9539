"""Compressed files. A reader goes by a file's first bytes, a writer by its name.

Unpacking a source uses this module too, so it imports no other part of `formats`.
"""

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from flakemill.errors import FormatError

# By suffix. prepare/steps/source-files.nix reads the file too.
COMPRESSIONS: dict[str, str] = json.loads(Path(__file__).with_name("compressions.json").read_bytes())
CHUNK = 1 << 18
_MOST_LAYERS = 4
_MAGIC = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
}


def compression_of(path: Path) -> str | None:
    with path.open("rb") as file:
        return _compression(file.read(10))


def _compression(head: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), None)


def read_chunks(path: Path, *, once: bool = False) -> Generator[bytes, None, None]:
    """The file's content, decompressed. Every chunk but the last has CHUNK bytes.

    A server may compress a compressed file again, so every layer is taken off, or with `once` the outer one.
    """
    openers: dict[str, Any] = {"gzip": gzip.open, "xz": lzma.open, "bzip2": bz2.open, "zstd": open_zstd}
    compression = None
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            for _ in range(_MOST_LAYERS):
                if (once and compression) or not (inner := _compression(file.peek(10))):
                    break
                compression = inner
                file = stack.enter_context(openers[inner](file))
            else:
                raise FormatError(f"{path} is compressed {_MOST_LAYERS} times or more. Unpack it.")
            while chunk := file.read(CHUNK):
                yield chunk
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):
            raise
        raise FormatError(f"{path} is a damaged or incomplete {compression} file: {error}.") from None


def open_decompressed(path: Path) -> BinaryIO:
    """`read_chunks` as a file, which cannot seek. Reading a damaged or cut one raises FormatError."""
    return io.BufferedReader(_Chunks(read_chunks(path)), CHUNK)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._chunks, self._chunk, self._start = chunks, io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._start + self._chunk.tell()

    def readinto(self, buffer: Any) -> int:
        if count := self._chunk.readinto(buffer):
            return count
        self._start = self.tell()
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(buffer)

    def close(self) -> None:
        self._chunks.close()
        super().close()


def open_zstd(file: BinaryIO) -> BinaryIO:
    return io.BufferedReader(_Chunks(_zstd_chunks(file)))


def _zstd_chunks(file: BinaryIO) -> Generator[bytes, None, None]:
    import zstandard

    # Frame by frame, because the library's stream reader takes a truncated file for a whole one.
    # The window is that of `zstd --long=31`, in which some large public corpora come.
    decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    frame = decompressor.decompressobj()
    while data := (frame.eof and frame.unused_data) or file.read(1 << 11):  # which can grow to 64 MiB
        if frame.eof:
            frame = decompressor.decompressobj()
        try:
            if output := frame.decompress(data):
                yield output
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from None
    if not frame.eof:
        raise EOFError("it ends in the middle of a frame")


def compressing(file: BinaryIO, name: Path) -> AbstractContextManager[Any]:
    """A writer into `file` that compresses as `name` asks, and records no time or file name."""
    match COMPRESSIONS.get(name.suffix.lower()):
        case "gzip":
            return gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
        case "zstd":
            import zstandard

            return zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False)
        case "xz":
            return lzma.LZMAFile(file, "wb")
        case "bzip2":
            return bz2.BZ2File(file, "wb")
    return nullcontext(file)

"""Writing a format in which records simply follow one another, in files of a chosen size."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from flakemill.formats.compression import compressing


def write_pieces(
    files: Iterator[BinaryIO], path: Path, pieces: Iterator[bytes], max_bytes: int | None, end: bytes = b""
) -> None:
    """Each file is compressed as the name `path` says, has whole pieces and at least one, and then `end`."""
    piece = next(pieces, None)
    for file in files:
        with compressing(file, path) as output:
            size = 0  # at most, since what the compressor holds back counts in full
            while piece is not None:
                if max_bytes and size and size + len(piece) + len(end) > max_bytes:
                    output.flush()
                    if (size := file.tell()) and size + len(piece) + len(end) > max_bytes:
                        break
                output.write(piece)
                size, piece = size + len(piece), next(pieces, None)
            output.write(end)
        if piece is None:
            file.close()  # now, so that a full disk is noticed before any file appears
            return

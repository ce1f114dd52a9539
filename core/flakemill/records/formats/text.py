"""A text file as UTF-8, whatever its compression, encoding and line ends."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.records.formats import encodings
from flakemill.records.formats.compression import read_chunks
from flakemill.records.formats.names import Options, Selection, warn
from flakemill.records.stream import Record

LONGEST_RECORD = 1 << 29
_SAMPLE = 1 << 16
_NOT_TEXT = {
    b"PK\x03\x04": "a ZIP archive or a spreadsheet. Unpack it, or export it as CSV",
    b"\xd0\xcf\x11\xe0": "an Office document. Export it as CSV or text",
    b"PAR1\x15": 'a Parquet file. Rename it, or pass format="parquet"',
    b"ARROW1\0": 'an Arrow file. Rename it, or pass format="arrow"',
    b"version https://git-lfs.github.com/spec/": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
# What cannot be decoded becomes a byte that is not UTF-8 either, so that only its own line is in error.
codecs.register_error("flakemill.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


class TextFile:
    """Each method reads the file from its start. Bad bytes are passed on, for whoever decodes a line."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self._encoding = encoding
        self._is_guess = False

    def chunks(self) -> Iterator[bytes]:
        chunks = read_chunks(self.path)
        head = next(chunks, b"")
        for magic, what in _NOT_TEXT.items():
            if head.startswith(magic):
                raise FormatError(f"{self.path} is {what}.")
        if head[257:263] in (b"ustar\0", b"ustar "):
            raise FormatError(f"{self.path} is a tar archive. Unpack it.")
        if self._encoding and codecs.lookup(self._encoding).name in ("utf-16", "utf-32"):
            # These two names leave the order of the bytes open.
            self._encoding = encodings.wide_encoding(head) or codecs.lookup(self._encoding).name + "-le"
        self._encoding = encodings.marked_encoding(head) or self._encoding or encodings.wide_encoding(head)
        chunks = self._in_utf8(chain([head], chunks))
        previous = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        for chunk in filter(None, chunks):
            yield previous
            previous = chunk
        yield previous.removesuffix(b"\x1a")  # DOS's end-of-file mark

    def lines(self) -> Iterator[bytes]:
        """The lines, with their ends."""
        return chain.from_iterable(self._batches(self.chunks()))

    def bad_byte(self) -> str:
        return (
            f"a byte is not valid {(self._encoding or 'utf-8').upper()}. Mend it or, if the whole file is in "
            'another encoding, name that, as in encoding="cp1252".'
        )

    def _in_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        if self._encoding is None:
            # ASCII reads the same in every candidate, so the choice can wait for the first other byte.
            for chunk in chunks:
                if not chunk.isascii():
                    self._encoding = self._choose_encoding()
                    chunks = chain([chunk], chunks)
                    break
                yield chunk
        name = codecs.lookup(self._encoding or "utf-8").name
        if name in ("utf-8", "utf-8-sig"):
            yield from chunks
            return
        decoder = codecs.getincrementaldecoder(name)("flakemill.mark")
        for chunk in chunks:
            if self._is_guess and encodings.is_plainly_utf8(chunk):
                raise FormatError(
                    f"{self.path} is partly {name} and partly UTF-8. Convert it, or pass encoding=."
                )
            yield decoder.decode(chunk).encode(errors="surrogateescape")
        yield decoder.decode(b"", final=True).encode(errors="surrogateescape")

    def _choose_encoding(self) -> str:
        sample, first_bad, lines = self._sample()
        if not first_bad or encodings.is_damaged_utf8(sample):
            return "utf-8"
        if name := encodings.legacy_encoding(sample):
            warn(f'{self.path} is not UTF-8, and was read as {name}. Pass encoding="{name}" to confirm that.')
            self._is_guess = True
            return name
        if len(sample.splitlines()) <= max(1, lines // 10):
            return "utf-8"  # ASCII with a few damaged lines
        raise FormatError(
            f"{self.path}, line {first_bad}: this is not UTF-8, and the file's encoding is not clear. "
            'Name it, as in encoding="cp1252". If it is UTF-8 with damaged lines, pass encoding="utf-8" '
            'and on_error="skip".'
        )

    def _sample(self) -> tuple[bytes, int, int]:
        """The first lines beyond ASCII, the number of the first bad one (or 0), and how many were read."""
        sample, first_bad, number = bytearray(), 0, 0
        for chunk in _whole_characters(read_chunks(self.path)):
            for line in chunk.splitlines(keepends=True):
                if not line.isascii():
                    sample += line
                    first_bad = first_bad or (0 if encodings.is_utf8(line) else number + 1)
                number += line.endswith((b"\n", b"\r"))
            # A chunk of valid UTF-8 settles it, and spares an ordinary file a second reading.
            if len(sample) > _SAMPLE or (sample and not first_bad):
                break
        return bytes(sample), first_bad, number

    def _batches(self, chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
        unfinished: list[bytes] = []
        for chunk in filter(None, chunks):
            # readlines is several times as fast, but knows only \n.
            lines = chunk.splitlines(keepends=True) if b"\r" in chunk else io.BytesIO(chunk).readlines()
            if unfinished and unfinished[-1].endswith(b"\r") and lines[0] != b"\n":
                yield [b"".join(unfinished)]
                unfinished = []
            last = None if lines[-1].endswith(b"\n") else lines.pop()
            if lines:
                lines[0] = b"".join([*unfinished, lines[0]])
                unfinished = []
                yield lines
            if last:
                unfinished.append(last)
                if sum(map(len, unfinished)) > LONGEST_RECORD:
                    raise FormatError(f"{self.path} has a line longer than the limit of 512 MiB.")
        if unfinished:
            yield [b"".join(unfinished)]


def _whole_characters(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only after a byte that is a character of its own in every legacy encoding."""
    inside = bytes(range(0x40, 0x100)) + b"0123456789\r"
    rest = b""
    for chunk in chunks:
        chunk = rest + chunk
        whole = chunk.rstrip(inside) or chunk.rstrip(bytes(range(0x80, 0xC0)))[:-1]
        rest = chunk[len(whole) :] if whole else b""
        yield whole or chunk
    yield rest


def filled_lines(file: TextFile, selection: Selection) -> Iterator[tuple[int, bytes]]:
    """The selected lines with their numbers. Blank ones are not records."""
    part, parts, after = selection.part, selection.parts, selection.after
    index = -1
    for number, line in enumerate(file.lines(), 1):
        if line[0] == 0xEF:  # `cat` leaves the marks of the files that it joins
            line = line.removeprefix(codecs.BOM_UTF8)
        if line and not line.isspace():
            index += 1
            if index % parts == part and number > after:
                yield number, line


def read_text(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    file = TextFile(path, options.encoding)
    if options.columns and len(options.columns) > 1:
        raise FormatError(f'{path} is plain text, with one column. If it is a table, pass format="csv".')
    name = options.columns[0] if options.columns else "text"
    for number, line in filled_lines(file, selection):
        try:
            text = line.rstrip(b"\r\n").decode()
        except UnicodeDecodeError:
            options.reject(f"{path}, line {number}", "bad encoding", file.bad_byte())
        else:
            yield number, {name: text}

"""A text file as UTF-8, whatever its compression, encoding and line ends."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.formats.compression import CHUNK, read_chunks
from flakemill.formats.names import Options, Record, Selection, format_of

LONGEST_RECORD = 1 << 29
BAD_BYTE = re.compile("[\udc80-\udcff]")  # after decoding with "surrogateescape"
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)[\s>]", re.IGNORECASE)
_NOT_TEXT = {
    b"PK\x03\x04": 'a ZIP archive or a workbook. Unpack it, or pass format="excel"',
    b"\xd0\xcf\x11\xe0": 'an Office document. If it is a workbook, pass format="excel"',
    b"PAR1\x15": 'a Parquet file. Rename it, or pass format="parquet"',
    b"ARROW1\0": 'an Arrow file. Rename it, or pass format="arrow"',
    b"\x93NUMPY": "a NumPy array, not text",
    b"%PDF-": "a PDF document, not text",
    **{bytes([0x80, protocol]): "a Python pickle, not text" for protocol in range(2, 6)},
    b"version https://git-lfs.github.com/spec/": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
_NOT_ASCII = re.compile(rb"[\0\x80-\xff]")  # a zero is a sign of UTF-16
# What cannot be decoded becomes a byte that is not UTF-8 either, so that only its own line is in error.
codecs.register_error("flakemill.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


class TextFile:
    """Each method reads the file from its start. Bad bytes are passed on, for whoever decodes a line."""

    def __init__(
        self, path: Path, encoding: str | None, guessed: Callable[[str], None] | None = None
    ) -> None:
        self.path = path
        self._encoding = encoding
        self._guessed = guessed

    def chunks(self) -> Iterator[bytes]:
        chunks: Iterator[bytes] = read_chunks(self.path)
        head = next(chunks, b"")
        for magic, what in _NOT_TEXT.items():
            if head.startswith(magic):
                raise FormatError(f"{self.path} is {what}.")
        if head[257:263] in (b"ustar\0", b"ustar "):
            raise FormatError(f'{self.path} is a tar archive. Unpack it, or pass format="webdataset".')
        if format_of(self.path) and _WEB_PAGE.match(head):
            raise FormatError(
                f"{self.path} holds a web page, so a download may have saved a login or error page in its "
                'place. Fetch it again. To read a page, name it .html and pass format="text".'
            )
        marked = (name for name in _MARKED if head.startswith("\ufeff".encode(name)))
        self._encoding = next(marked, self._encoding)
        chunks = self._in_utf8(chain([head], chunks))
        previous = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        for chunk in filter(None, chunks):
            yield previous
            previous = chunk
        yield previous.removesuffix(b"\x1a")  # DOS's end-of-file mark

    def lines(self) -> Iterator[bytes]:
        """The lines, with their ends."""
        return chain.from_iterable(self.batches())

    def batches(self) -> Iterator[list[bytes]]:
        """The lines, some hundred kilobytes at a time."""
        unfinished: list[bytes] = []
        for chunk in filter(None, self.chunks()):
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

    def bad_byte(self) -> str:
        return (
            f"a byte is not valid {(self._encoding or 'utf-8').upper()}. Mend it or, if the whole file is in "
            'another encoding, name that, as in encoding="cp1252".'
        )

    def _in_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        if self._encoding and codecs.lookup(self._encoding).name in ("utf-16", "utf-32"):
            self._encoding = None  # with no mark, the name leaves the order of the bytes open
        before = b""
        # ASCII reads the same in every candidate, so the choice can wait for the first other byte.
        for chunk in chunks if self._encoding is None else ():
            if not chunk.isascii() or b"\0" in chunk:
                chunk += b"".join(islice(chunks, 1))  # as that byte may be the chunk's last
                self._encoding, chunks = self._detect(before + chunk), chain([chunk], chunks)
                break
            yield (before := chunk)
        name = codecs.lookup(self._encoding or "utf-8").name
        if name in ("utf-8", "utf-8-sig"):
            yield from chunks
            return
        for text in codecs.iterdecode(chunks, name, "flakemill.mark"):
            yield text.encode(errors="surrogateescape")

    def _detect(self, data: bytes) -> str:
        # chardet scores only the first 16 kB that it is given, so a long start in ASCII would blind it.
        first = next(_NOT_ASCII.finditer(data)).start()
        data = data[first - 256 if first > 4096 else 0 :][:CHUNK]
        if _is_utf8(data):
            return "utf-8"
        import chardet

        name = chardet.detect(data, prefer_superset=True, compat_names=False)["encoding"]
        if name is None:
            raise FormatError(
                f'{self.path} is not text, or its encoding is not clear. Name it, as in encoding="utf-16-le".'
            )
        if self._guessed:
            self._guessed(name)
        return name


def _is_utf8(data: bytes) -> bool:
    """A damaged byte must not make all the other lines garbage. UTF-16 has a zero in every line end."""
    text, size = codecs.utf_8_decode(data, "ignore", len(data) < CHUNK)  # a full one may end in a character
    others, bad = len(text) - len(text.encode("ascii", "ignore")), size - len(text.encode())
    return others >= bad and data.count(0) < max(2, data.count(b"\n"))


def filled_lines(lines: Iterable[tuple[int, bytes]], selection: Selection) -> Iterator[tuple[int, bytes]]:
    """The selected ones of these numbered lines. Blank ones are not records."""
    to_skip, parts, after = selection.part, selection.parts, selection.after
    for number, line in lines:
        if line[0] == 0xEF:  # `cat` leaves the marks of the files that it joins
            line = line.removeprefix(codecs.BOM_UTF8)
        if line and (line[0] > 32 or not line.isspace()):
            if not to_skip and number > after:
                yield number, line
            to_skip = (to_skip or parts) - 1


def read_text(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    file = TextFile(path, options.encoding, options.guessed)
    if options.columns and len(options.columns) > 1:
        raise FormatError(f'{path} is plain text, with one column. If it is a table, pass format="csv".')
    name = options.columns[0] if options.columns else "text"
    for number, line in filled_lines(enumerate(file.lines(), 1), selection):
        try:
            text = line.rstrip(b"\r\n").decode()
        except UnicodeDecodeError:
            options.reject(f"{path}, line {number}", "bad encoding", file.bad_byte(), number)
        else:
            yield number, {name: text}

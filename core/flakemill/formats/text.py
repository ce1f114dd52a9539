"""A text file as UTF-8, whatever its compression, encoding and line ends."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.formats.compression import read_chunks
from flakemill.formats.names import Options, Record, Selection, plain_name, warn

LONGEST_RECORD = 1 << 29
_SAMPLE = 1 << 16
_SMALLEST_SAMPLE = 16
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)[\s>]", re.IGNORECASE)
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
        self._may_be_web_page = not plain_name(path).suffix.endswith(("htm", "html"))

    def chunks(self) -> Iterator[bytes]:
        chunks: Iterator[bytes] = read_chunks(self.path)
        head = next(chunks, b"")
        for magic, what in _NOT_TEXT.items():
            if head.startswith(magic):
                raise FormatError(f"{self.path} is {what}.")
        if head[257:263] in (b"ustar\0", b"ustar "):
            raise FormatError(f"{self.path} is a tar archive. Unpack it.")
        if self._may_be_web_page and _WEB_PAGE.match(head):
            self._may_be_web_page = False  # once is enough
            warn(
                f"{self.path} holds a web page. A download may have saved a login or error page in its place."
            )
        self._encoding = _declared_encoding(head, self._encoding)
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
        return self._batches(self.chunks())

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
                    self._encoding = "utf-8" if _is_utf8(chunk) else self._guess_encoding()
                    chunks = chain([chunk], chunks)
                    break
                yield chunk
        name = codecs.lookup(self._encoding or "utf-8").name
        if name in ("utf-8", "utf-8-sig"):
            yield from chunks
            return
        decoder = codecs.getincrementaldecoder(name)("flakemill.mark")
        for chunk in chunks:
            if self._is_guess and _is_utf8(chunk, least=_SMALLEST_SAMPLE):
                raise FormatError(
                    f"{self.path} is partly {name} and partly UTF-8. Convert it, or pass encoding=."
                )
            yield decoder.decode(chunk).encode(errors="surrogateescape")
        yield decoder.decode(b"", final=True).encode(errors="surrogateescape")

    def _guess_encoding(self) -> str:
        lines, size = {}, 0
        for number, line in enumerate(chain.from_iterable(self._batches(read_chunks(self.path))), 1):
            if not line.isascii():
                lines[number] = line.strip() + b"\n"
                if (size := size + len(line)) > _SAMPLE:
                    break
        sample = b"".join(lines.values())
        if _is_utf8(sample) or 10 * sum(map(_is_utf8, lines.values())) >= len(lines):
            return "utf-8"  # with damaged lines
        name = _detect(sample) if size >= _SMALLEST_SAMPLE else None
        if name and "\n".encode(name) == b"\n":  # the other lines are ASCII, and must stay so
            word = next(filterfalse(str.isascii, sample.decode(name, "replace").split()), "")
            warn(
                f"{self.path} is not UTF-8, and was read as {name}, which gives words such as {word[:40]!r}. "
                f'If that is right, pass encoding="{name}" to confirm it.'
            )
            self._is_guess = True
            return name
        if len(lines) == 1:
            return "utf-8"
        raise FormatError(
            f"{self.path}, line {min(lines)}: this is not UTF-8, and the file's encoding is not clear. "
            'Name it, as in encoding="cp1252". If it is UTF-8 with damaged lines, pass encoding="utf-8" '
            'and on_error="skip".'
        )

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


def _detect(sample: bytes) -> str | None:
    import chardet

    return chardet.detect(sample, prefer_superset=True, compat_names=False)["encoding"]


def _declared_encoding(head: bytes, given: str | None) -> str | None:
    """What a byte-order mark, the caller, or the zero bytes of UTF-16 and UTF-32 say."""
    if marked := next((name for name in _MARKED if head.startswith("\ufeff".encode(name))), None):
        return marked
    lacks_order = given and codecs.lookup(given).name in ("utf-16", "utf-32")
    if b"\0" in head and (lacks_order or not (given or _has_stray_zeros(head))):
        name = _detect(head * (1 + _SMALLEST_SAMPLE // len(head)))  # chardet wants a few characters
        if name in _MARKED[1:]:
            return name
    return f"{codecs.lookup(given).name}-le" if given and lacks_order else given


def _has_stray_zeros(head: bytes) -> bool:
    """chardet can take a short UTF-8 text with one zero byte for Chinese in UTF-16."""
    is_valid = len(head.decode(errors="ignore").encode()) > len(head) - 4  # it may end inside a character
    return is_valid and 4 * head.count(0) < len(head) and not re.search(rb"[\x01-\x08\x0e-\x19]", head)


def _is_utf8(data: bytes, least: int = 1) -> bool:
    """Whether UTF-8 gives at least `least` characters beyond ASCII, and no fewer than it has bad bytes."""
    text = data.decode(errors="ignore")
    return len(text) - len(text.encode("ascii", "ignore")) >= max(least, len(data) - len(text.encode()))


def filled_lines(file: TextFile, selection: Selection) -> Iterator[tuple[int, bytes]]:
    """The selected lines with their numbers. Blank ones are not records."""
    to_skip, parts, after = selection.part, selection.parts, selection.after
    for number, line in enumerate(file.lines(), 1):
        if line[0] == 0xEF:  # `cat` leaves the marks of the files that it joins
            line = line.removeprefix(codecs.BOM_UTF8)
        if line and (line[0] > 32 or not line.isspace()):
            if not to_skip and number > after:
                yield number, line
            to_skip = (to_skip or parts) - 1


def read_text(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    file = TextFile(path, options.encoding)
    if options.columns and len(options.columns) > 1:
        raise FormatError(f'{path} is plain text, with one column. If it is a table, pass format="csv".')
    name = options.columns[0] if options.columns else "text"
    for number, line in filled_lines(file, selection):
        try:
            text = line.rstrip(b"\r\n").decode()
        except UnicodeDecodeError:
            options.reject(f"{path}, line {number}", "bad encoding", file.bad_byte(), number)
        else:
            yield number, {name: text}

"""JSON that holds an array of objects, or one object after another."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from flakemill.errors import FormatError
from flakemill.records.formats.names import Options, Selection
from flakemill.records.formats.text import LONGEST_RECORD, TextFile
from flakemill.records.stream import Record

# Not strict: a raw tab inside a string has only one meaning.
DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


def is_document(file: TextFile, options: Options) -> bool:
    """Either suffix is used for either layout, so the content decides."""
    head = next(file.chunks()).lstrip()
    may_be = options.format == "json" or re.match(rb'\[\s*(\{|\]\s*\Z)|\{[ \t]*[\r\n]\s*"', head)
    return bool(may_be) and not _has_lines(head)


def _has_lines(head: bytes) -> bool:
    """Whether the first of several lines is a whole value or, as it may be a bad one, the next two are."""
    lines = [line for line in head.splitlines() if line.strip()][:3]
    whole = [line for line in lines if line[:1] in b"[{" and _is_json(line)]
    return len(lines) > 1 and (len(whole) > 1 or lines[0] in whole)


def _is_json(line: bytes) -> bool:
    try:
        DECODER.decode(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True


def explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        found = error.doc[error.pos : error.pos + 30]
        return f"not valid JSON ({problem}), at {repr(found) if found.strip() else 'its end'}."
    if isinstance(error, RecursionError):
        return "the JSON is nested more deeply than Python's recursion limit."
    return "a number has more digits than Python converts (see sys.set_int_max_str_digits)."


def reject_kind(options: Options, place: str, value: object) -> None:
    kind = _KINDS.get(type(value), "a number")
    options.reject(
        place, "not an object", f'a record must be a JSON object, as in {{"text": ...}}, not {kind}.'
    )


def read_document(file: TextFile, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    scanner = _Scanner(file)
    for index, (value, has_bad_byte) in enumerate(scanner.values()):
        if not selection.takes(index, index + 1):
            continue
        if has_bad_byte:
            options.reject(scanner.place(has_bad_byte.start()), "bad encoding", file.bad_byte())
        elif type(value) is dict:
            yield index + 1, value
        else:
            reject_kind(options, f"{file.path}, item {index + 1}", value)


class _Scanner:
    """Parses one value at a time, so that a large array needs the memory of one item."""

    def __init__(self, file: TextFile) -> None:
        self._path = file.path
        self._chunks = codecs.iterdecode(file.chunks(), "utf-8", "surrogateescape")
        self._text, self._at, self._lines_before = "", 0, 0

    def values(self) -> Iterator[tuple[Any, re.Match[str] | None]]:
        if not self._take("["):
            while self._peek():
                yield self._value()
            return
        while not self._take("]"):
            yield self._value()
            if not self._take(",") and self._peek() != "]":
                raise FormatError(f"{self.place(self._at)}: not valid JSON (Expecting ',' or ']').")
        if self._peek():
            raise FormatError(f"{self.place(self._at)}: not valid JSON (more follows the array of records).")

    def place(self, position: int) -> str:
        return f"{self._path}, line {self._lines_before + self._count_lines(position) + 1}"

    def _count_lines(self, end: int) -> int:
        return self._text.count("\n", 0, end) or self._text.count("\r", 0, max(end - 1, 0))

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _value(self) -> tuple[Any, re.Match[str] | None]:
        self._peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (may_be_cut and self._read_more()):
                    raise FormatError(f"{self.place(error.pos)}: {explain(error)}") from None
            except (ValueError, RecursionError) as error:
                raise FormatError(f"{self.place(self._at)}: {explain(error)}") from None
            else:
                if end < len(self._text) - 2 or not self._read_more():  # a number may go on
                    start, self._at = self._at, end
                    return value, _BAD_BYTE.search(self._text, start, end)

    def _read_more(self) -> bool:
        """Double what is waiting, so that a long value is parsed only a few times."""
        waiting = len(self._text) - self._at
        if waiting > LONGEST_RECORD:
            raise FormatError(f"{self.place(self._at)}: a record is longer than the limit of 512 MiB.")
        pieces = []
        for piece in self._chunks:
            pieces.append(piece)
            waiting -= len(piece)
            if waiting <= 0:
                break
        if pieces:
            self._lines_before += self._count_lines(self._at)
            self._text, self._at = "".join([self._text[self._at :], *pieces]), 0
        return bool(pieces)

"""JSON that holds an array of objects, an array under a key, or one object after another.

The standard library decodes each item. Streaming parsers refuse NaN, and alter half a surrogate pair.
"""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flakemill.errors import FormatError
from flakemill.formats.names import Options, Record, Selection
from flakemill.formats.text import BAD_BYTE, LONGEST_RECORD, TextFile

# Not strict: a raw tab inside a string has only one meaning.
DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_Item = tuple[Any, re.Match[str] | None]  # a value, and its first bad byte
_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


def is_document(file: TextFile, options: Options) -> bool:
    """Either suffix is used for either layout, so the content decides."""
    head = next(file.chunks()).lstrip()
    may_be = options.format == "json" or re.match(rb'\[\s*(\{|\]\s*\Z)|\{[ \t]*[\r\n]\s*"', head)
    return bool(options.records_at or (may_be and not _has_lines(head)))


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


def reject_kind(options: Options, place: str, value: object, position: int) -> None:
    kind = _KINDS.get(type(value), "a number")
    detail = f'a record must be a JSON object, as in {{"text": ...}}, not {kind}.'
    options.reject(place, "not an object", detail, position)


def read_document(file: TextFile, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    scanner = _Scanner(file)
    for index, (value, has_bad_byte) in enumerate(scanner.values(options.records_at)):
        if not selection.takes(index, index + 1):
            continue
        if has_bad_byte:
            options.reject(scanner.place(has_bad_byte.start()), "bad encoding", file.bad_byte(), index + 1)
        elif type(value) is dict:
            yield index + 1, value
        else:
            reject_kind(options, f"{file.path}, item {index + 1}", value, index + 1)


def _require_one_record(path: Path, value: Any) -> None:
    """A file that is one object usually wraps its records, or holds them by column."""
    if type(value) is not dict:
        return
    members = list(value.values())
    if arrays := _arrays_of_objects(value, depth=3):
        key = max(reversed(arrays), key=arrays.__getitem__)  # what describes the records comes before them
        advice = f"If its records are the {arrays[key]:,} in an array, pass records_at={json.dumps(key):.80}."
    elif members and all(type(member) in (dict, list) for member in members) and max(map(len, members)) > 1:
        advice = 'If it is a table, save it as an array of objects, as pandas does with orient="records".'
    elif len(members) > 1 and all(type(member) is dict for member in members):
        advice = "If each of its values is a record, save them as an array."
    else:
        return
    raise FormatError(f'{path} is one JSON object. {advice} If it is one record, pass records_at="".')


def _arrays_of_objects(value: Record, depth: int) -> dict[str, int]:
    """The length of each, by its dotted path."""
    found = {}
    for key, member in value.items():
        if type(member) is list and member and type(member[0]) is dict:
            if not member[0].keys() & {"role", "from"}:  # the turns of one chat
                found[key] = len(member)
        elif type(member) is dict and depth > 1:
            found |= {f"{key}.{inner}": size for inner, size in _arrays_of_objects(member, depth - 1).items()}
    return found


class _Scanner:
    """Parses one value at a time, so that a large array needs the memory of one item."""

    def __init__(self, file: TextFile) -> None:
        self._path = file.path
        self._chunks = codecs.iterdecode(file.chunks(), "utf-8", "surrogateescape")
        self._text, self._at, self._lines_before = "", 0, 0

    def values(self, records_at: str | None) -> Iterator[_Item]:
        is_array = self._peek() == "["
        for index, _ in enumerate(self._members("[]") if is_array else iter(self._peek, "")):
            if records_at:
                yield from self._under(records_at, records_at)
                continue
            item = self._value()
            if not (index or is_array or records_at == "" or item[1] or self._peek()):
                _require_one_record(self._path, item[0])
            yield item
        if self._peek():
            raise FormatError(f"{self.place(self._at)}: not valid JSON (more follows the array of records).")

    def _under(self, rest: str, records_at: str) -> Iterator[_Item]:
        """The items of the array at the dotted path `rest`, in the object that starts here."""
        keys, is_found = [], False
        for _ in self._members("{}") if self._peek() == "{" else ():
            keys.append(key := self._value()[0])
            if type(key) is not str or not self._take(":"):
                raise FormatError(f"{self.place(self._at)}: not valid JSON (Expecting a name and ':').")
            if self._peek() == "[":
                is_found |= key == rest
                items = (self._value() for _ in self._members("[]"))
                yield from (item for item in items if key == rest)
            elif self._peek() == "{" and rest.startswith(f"{key}."):
                is_found = True
                yield from self._under(rest.removeprefix(f"{key}."), records_at)
            else:
                self._value()
        if not is_found:
            found = f"The keys there are {keys!r:.300}." if keys else "There is no object with keys there."
            raise FormatError(f"{self.place(self._at)}: records_at={records_at!r} names no array. {found}")

    def _members(self, brackets: str) -> Iterator[None]:
        """Stops before each member of an array or object, for the caller to read it."""
        opening, closing = brackets[0], brackets[1]
        self._take(opening)
        while not self._take(closing):
            yield None
            if not self._take(",") and self._peek() != closing:
                raise FormatError(f"{self.place(self._at)}: not valid JSON (Expecting ',' or '{closing}').")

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

    def _value(self) -> _Item:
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
                    return value, BAD_BYTE.search(self._text, start, end)

    def _read_more(self) -> bool:
        """Double what is waiting, so that a long value is parsed only a few times."""
        waiting = len(self._text) - self._at
        if waiting > LONGEST_RECORD:
            raise FormatError(
                f"{self.place(self._at)}: a record is longer than the limit of 512 MiB. "
                "If the records lie under a key, name it with records_at=."
            )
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

"""A long list of short texts, from wherever a script has it, a part at a time."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from flakemill.errors import FormatError, InvalidTypeError, MissingFileError
from flakemill.formats.text import TextFile
from flakemill.records.stream import Stream, batches_of, held_against

_AT_ONCE = 1024


class Lines(NamedTuple):
    texts: list[str]
    source: str  # how a message names a line, with {} for its number
    first: int

    def place(self, number: int) -> str:
        return self.source.replace("{}", str(self.first + number))


def lines_of(given: Any, name: str) -> Iterator[Lines]:
    """`given` is a file, or holds texts, files as `Path`s, or records with one field."""
    if isinstance(given, str | os.PathLike):
        yield from _file_lines(Path(given), name)
        return
    if not isinstance(given, Iterable) or isinstance(given, bytes | Mapping):
        raise InvalidTypeError(f"{name} must be a list of texts or a file's path, not {given!r:.40}.")
    items, first = _items(given), 1
    while some := list(islice(items, _AT_ONCE)):
        if set(map(type, some)) != {str}:
            for path in (item for item in some if isinstance(item, os.PathLike)):
                yield from _file_lines(Path(path), name)
            some = [_text(item, f"Item {first + at} of {name}=") for at, item in enumerate(some)]
        yield Lines(some, f"Item {{}} of {name}=", first)
        first += len(some)


def _items(given: Any) -> Iterator[Any]:
    if isinstance(given, Stream):
        for batch in batches_of(held_against(given)):
            records = batch.records()
            is_column = set(map(type, records)) == {dict} and set(map(len, records)) == {1}
            yield from chain.from_iterable(map(dict.values, records)) if is_column else records
    elif hasattr(given, "to_pylist"):
        for at in range(0, len(given), _AT_ONCE):
            yield from given.slice(at, _AT_ONCE).to_pylist()
    else:
        yield from given


def _text(item: Any, place: str) -> str:
    if isinstance(item, os.PathLike):
        return ""
    text = next(iter(item.values())) if isinstance(item, Mapping) and len(item) == 1 else item
    if not isinstance(text, str):
        raise InvalidTypeError(f"{place} is {item!r:.60}, and neither a text nor a record with just one.")
    return text


def _file_lines(path: Path, name: str) -> Iterator[Lines]:
    if not path.is_file():
        advice = "Name a file in it" if path.is_dir() else f"For one entry, write [{str(path)!r}]"
        raise MissingFileError(f"{name}= names {path}, which is not a file. {advice}.")
    file, first = TextFile(path, None), 1
    for batch in file.batches():
        for at in range(0, len(batch), _AT_ONCE):
            data = b"".join(batch[at : at + _AT_ONCE])
            try:
                texts = data.decode().splitlines()
            except UnicodeDecodeError as error:
                line = first + data.count(b"\n", 0, error.start)
                raise FormatError(f"{path}, line {line}: a byte is not valid UTF-8. Mend it.") from None
            yield Lines(texts, f"{path}, line {{}}", first)
            first += len(texts)

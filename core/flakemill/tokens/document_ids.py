"""Which record each document of token files came from: `PREFIX.ids`, a line of JSON for each document."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, overload
from uuid import UUID

import msgspec
import numpy as np

from flakemill.errors import FormatError, InvalidTypeError, MissingFileError
from flakemill.tokens.files import IDS, Pair, edge_checksum
from flakemill.tokens.indexing import row_number

DocumentId = str | int | None
BLOCK_BYTES = 1 << 15
NO_ID = b"null\n"

encode_ids = msgspec.json.Encoder().encode_lines
_decode_ids = msgspec.json.Decoder(DocumentId).decode_lines


class DocumentSpan(NamedTuple):
    """A stretch of one document: the ids from `start` to before `stop`, counted from the file's first."""

    id: DocumentId  # its record's, or None if that was not stored
    file: str | None  # the `.bin`, or None for an array in memory
    number: int  # of the document in that file
    start: int
    stop: int


def checked_ids(ids: list[Any]) -> list[DocumentId]:
    return ids if set(map(type, ids)) <= {str, int, type(None)} else list(map(_checked_id, ids))


def _checked_id(value: object) -> DocumentId:
    if isinstance(value, str | UUID):
        return str(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    if value is not None:
        raise InvalidTypeError(f"a document's id must be text or an integer, not {value!r:.60}; convert it")
    return None


class DocumentIds(Sequence[DocumentId]):
    """Like a list, but each id is read when it is asked for."""

    def __init__(self, read: Callable[[int], DocumentId], numbers: Any) -> None:
        self._read, self._numbers = read, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[DocumentId]:
        return map(self._read, self._numbers)

    @overload
    def __getitem__(self, index: int) -> DocumentId: ...
    @overload
    def __getitem__(self, index: slice) -> "DocumentIds": ...
    def __getitem__(self, index: Any) -> "DocumentId | DocumentIds":
        if isinstance(index, slice):
            return DocumentIds(self._read, self._numbers[index])
        return self._read(self._numbers[row_number(index, len(self))])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | DocumentIds):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self):,} document ids, from {list(self[:3])}>"


class IdFile:
    """Read in blocks. Counting or searching lines is about as quick as reading them, so there is no index."""

    def __init__(self, pair: Pair) -> None:
        self._pair, self._path = pair, Path(pair.prefix + IDS)
        self._latest: tuple[int, list[DocumentId]] = 0, []  # a block's first document, and its ids

    def read(self, number: int) -> DocumentId:
        first, ids = self._latest
        if not 0 <= number - first < len(ids):
            firsts, places = self._blocks
            block = bisect_right(firsts, number) - 1
            with self._opened() as file:
                file.seek(places[block])
                self._latest = first, ids = firsts[block], _decode_ids(_next_block(file))
        return ids[number - first]

    def find(self, id: DocumentId) -> Iterator[int]:
        """The numbers of the documents that have this id."""
        wanted = encode_ids([id])
        for first, _, block in self._scan():
            if b"\n" + wanted in block or block.startswith(wanted):
                lines = block.splitlines(keepends=True)
                yield from (number for number, line in enumerate(lines, first) if line == wanted)

    @cached_property
    def _blocks(self) -> tuple[list[int], list[int]]:
        """Each block's first document, and its place in the file."""
        starts = [(first, place) for first, place, _ in self._scan()]
        return [first for first, _ in starts], [place for _, place in starts]

    def _scan(self) -> Iterator[tuple[int, int, bytes]]:
        first = place = 0
        with self._opened() as file:
            while block := _next_block(file):
                yield first, place, block
                first, place = first + block.count(b"\n"), place + len(block)
        if first != self._pair.documents:
            raise self._damaged()

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        if not self._path.is_file():
            raise MissingFileError(
                f"there is no {self._path}, with the documents' ids. Copy it with the rest."
            )
        with self._path.open("rb") as file:
            if edge_checksum([file]) != self._pair.meta["ids_edges"]:
                raise self._damaged()
            try:
                yield file
            except (msgspec.DecodeError, UnicodeError):
                raise self._damaged() from None

    def _damaged(self) -> FormatError:
        return FormatError(
            f"{self._path} is damaged, or was not written with its token files. Copy or build them again."
        )


def _next_block(file: BinaryIO) -> bytes:
    return file.read(BLOCK_BYTES) + file.readline()

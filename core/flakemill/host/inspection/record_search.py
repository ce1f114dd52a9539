"""Finding the records in one file that have an id or a phrase, without parsing most of the others."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise, product
from pathlib import Path
from typing import Any

import msgspec

from flakemill.formats.arrow_types.to_python import python_values
from flakemill.formats.columnar import read_tables
from flakemill.formats.compression import compression_of
from flakemill.formats.json_documents import DECODER, is_document
from flakemill.formats.names import Options, Record, Selection
from flakemill.formats.origins import id_text
from flakemill.formats.readers import unit_of
from flakemill.formats.text import TextFile
from flakemill.host.inspection._byte_search import count_line_feeds, may_hold
from flakemill.records.reading import read_file

# What JSON can spell in no other way than as it is, or with \u.
_PLAIN = re.compile('[^\\s"\\\\/\0-\x1f\ud800-\udfff]+')
_CHUNKS_AT_ONCE = 4  # with less, the threads spend their time handing over the GIL
MOST_IDS = 16  # beyond that, parsing every line is quicker than a search for each id


class _OnlyId(msgspec.Struct):
    id: Any = None


_decode_ids = msgspec.json.Decoder(_OnlyId).decode_lines


def id_of(record: Record) -> str | None:
    """As text, since the command line cannot tell 7 from "7"."""
    value = record.get("id")
    return value if isinstance(value, str) else id_text(value)


def _clue(text: str) -> Sequence[str]:
    """A text's longest word that another follows, and that one. Wherever the text is, these are."""
    words = _PLAIN.findall(text) or [""]
    return max(pairwise(words), key=lambda pair: list(map(len, pair)), default=words)


class Wanted:
    """Records with one of some ids, or with a phrase, in which any white space stands for any other."""

    def __init__(self, ids: Collection[str] = (), phrase: str | None = None) -> None:
        self.ids, self.phrase = set(ids), phrase
        self._pattern = re.compile(r"\s+".join(map(re.escape, (phrase or "").split())))
        texts = [phrase] if phrase else self.ids if len(self.ids) <= MOST_IDS else [""]
        clues = list(map(_clue, texts))
        self._clues = [[word.encode() for word in clue] for clue in clues]
        codes = {letter.encode("utf-16-be").hex()[:3] for clue in clues for letter in "".join(clue)}
        self._escapes = {
            ("\\u" + "".join(digits)).encode()
            for code in codes
            for digits in product(*zip(code, code.upper(), strict=True))
        }

    def may_be_in(self, data: bytes) -> bool:
        """False only if no such record is among these bytes of JSON or of Arrow's strings."""
        return any(may_hold(data, *clue) for clue in self._clues) or (
            may_hold(data, b"\\u") and any(may_hold(data, escape) for escape in self._escapes)
        )

    def may_be_in_lines(self, block: bytes) -> bool:
        """A short id is part of many a text, and parsing only the ids is quicker than parsing all."""
        if not self.may_be_in(block):
            return False
        try:
            return bool(self.phrase) or not self.ids.isdisjoint(str(it.id) for it in _decode_ids(block))
        except (ValueError, RecursionError):
            return True

    def matches(self, record: Record) -> bool:
        return self._has_phrase(record) if self.phrase else id_of(record) in self.ids

    def _has_phrase(self, value: object) -> bool:
        if isinstance(value, dict | list | tuple):
            return any(map(self._has_phrase, value.values() if isinstance(value, dict) else value))
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        return isinstance(text, str) and bool(self._pattern.search(text))


@dataclass
class SeenIds:
    """What a search has learnt of the ids in passing. Of JSON Lines, it sees a record of every block."""

    are_lacking: bool = False
    files: set[str] = field(default_factory=set)  # what stands before a `:position`, or "" for other ids

    def add(self, id: object) -> None:
        if id is None:
            self.are_lacking = True
        else:
            file, _, position = str(id).rpartition(":")
            self.files.add(file if position.isdecimal() else "")


@dataclass
class FileSearch:
    """`positions` are wanted too, if the record there has no id. `run` fills the other fields."""

    path: Path
    options: Options
    wanted: Wanted
    positions: Collection[int] = ()
    seen: SeenIds = field(default_factory=SeenIds)
    unreadable: list[int] = field(default_factory=list)  # the positions of what may have been a match
    unit: str = "line"  # what a position counts

    def run(self) -> Iterator[tuple[int, Record]]:
        file = TextFile(self.path, self.options.encoding)
        is_json = self.options.format in ("json", "jsonl")
        if is_json and not is_document(file, self.options):
            candidates = self._in_json_lines(file)
        else:
            self.unit = "item" if is_json else unit_of(self.options.format)
            candidates = self._in_parquet() if self.options.format == "parquet" else self._all()
        for position, record in candidates:
            self.seen.add(id := id_of(record))
            if self.wanted.matches(record) or (position in self.positions and id is None):
                yield position, record

    def _all(self) -> Iterator[tuple[int, Record]]:
        records = read_file(
            self.path, replace(self.options, skipped=lambda _, at: self.unreadable.append(at))
        )
        has_header = self.options.format in ("csv", "tsv", "excel") and not self.options.columns
        for position, first in islice(records, 1):
            # The script may have named the columns, and read the header as a record.
            if has_header and any(self.wanted.matches({"id": name}) for name in first):
                self.unreadable.append(1)
            yield position, first
        yield from records

    def _in_json_lines(self, file: TextFile) -> Iterator[tuple[int, Record]]:
        first = 1
        for block in _blocks(file):
            count = len(block.splitlines()) if b"\r" in block else count_line_feeds(block)
            numbers = range(first, first + count)
            first += count
            if sample := _parsed(block[: block.find(b"\n") + 1]):
                self.seen.add(id_of(sample))
            if not (self.wanted.may_be_in_lines(block) or any(map(numbers.__contains__, self.positions))):
                continue
            for number, line in zip(numbers, block.splitlines(), strict=True):
                if line.strip() and (number in self.positions or self.wanted.may_be_in(line)):
                    if (record := _parsed(line)) is None:
                        self.unreadable.append(number)
                    else:
                        yield number, record

    def _in_parquet(self) -> Iterator[tuple[int, Record]]:
        for positions, table in self._tables():
            ids = table["id"] if "id" in table.schema.names else None
            if self._may_be_among(positions, ids) or (
                self.wanted.phrase and any(map(self._may_be_in_column, table.columns))
            ):
                for position, *values in zip(positions, *map(python_values, table.columns), strict=True):
                    yield position, dict(zip(table.schema.names, values, strict=True))

    def _tables(self) -> Iterator[tuple[range, Any]]:
        """For an id, only the row groups whose column of ids has it are read whole."""
        import pyarrow.parquet as pq

        tables = read_tables(self.path, self.options, Selection(), {})
        _, empty = next(tables, (None, None))
        if empty is None or self.wanted.phrase or compression_of(self.path):
            yield from tables
            return
        with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
            if file.schema_arrow.names != empty.schema.names:  # pandas has kept the ids in its metadata
                yield from tables
                return
            start = 0
            for number in range(file.num_row_groups):
                group = range(start + 1, start + file.metadata.row_group(number).num_rows + 1)
                ids = None
                if "id" in empty.schema.names:
                    ids = file.read_row_group(number, ["id"], use_threads=False)["id"].combine_chunks()
                if self._may_be_among(group, ids):
                    for positions, table in read_tables(self.path, self.options, Selection(after=start), {}):
                        yield positions, table
                        if group[-1] in positions:
                            break
                start += len(group)

    def _may_be_among(self, positions: range, ids: Any) -> bool:
        missing = len(positions) if ids is None else ids.null_count
        if missing:
            self.seen.add(None)
        if missing < len(positions):
            self.seen.add(id_of({"id": python_values((ids.drop_null() if missing else ids)[:1])[0]}))
        if missing and any(map(positions.__contains__, self.positions)):
            return True
        if ids is None or self.wanted.phrase:
            return False
        if "string" in str(ids.type) and not self._may_be_in_column(ids):
            return False
        return not self.wanted.ids.isdisjoint(map(str, python_values(ids)))

    def _may_be_in_column(self, column: Any) -> bool:
        if "dictionary" in str(column.type):  # whose texts are not among the buffers
            return True
        return any(self.wanted.may_be_in(buffer.to_pybytes()) for buffer in column.buffers() if buffer)


def _blocks(file: TextFile) -> Iterator[bytes]:
    """Whole lines, each with its end."""
    unfinished: list[bytes | memoryview] = []
    for chunk in file.chunks():
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end and len(unfinished) >= _CHUNKS_AT_ONCE:
            yield b"".join([*unfinished, memoryview(chunk)[:end]])
            unfinished = [chunk[end:]]
        else:
            unfinished.append(chunk)
    if rest := b"".join(unfinished):
        yield rest if rest.endswith(b"\n") else rest + b"\n"


def _parsed(line: bytes) -> Record | None:
    try:
        value = msgspec.json.decode(line)
    except (ValueError, RecursionError):
        try:  # as the reader does, for NaN, lone surrogates and the mark that `cat` leaves
            value = DECODER.decode(line.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None

"""What a step's process writes down as it goes, in the folder that FLAKEMILL_COUNTS names.

Its files are mapped into memory. There is nothing to flush, so an abandoned generator or a terminated pool
worker loses nothing.
"""

import json
import math
import mmap
import secrets
import struct
import threading
from pathlib import Path
from typing import Any

from flakemill.formats.origins import unpack

# A cell is one count: the word that names it, the count, a checksum of the rows' origins, and whether any of
# them was outside the store.
CELL = struct.Struct("4Q")
# A drop names its cell's word, and has words for its texts. Word 0 is None.
DROP_FIELDS = {"cell": "I", "note": "I", "file": "I", "id": "I", "position": "q"}
DROP_FIELDS |= {"other_file": "I", "other_id": "I", "other_position": "q", "value": "d"}
_DROP = struct.Struct("".join(DROP_FIELDS.values()))
# The reason, the value that decided, and the packed origin of the other record that did or else 0.
DropDetails = tuple[str, float | str | None, int]


class _Slots:
    """A file of records of one size, which ends in unused ones that are all zeros."""

    def __init__(self, path: Path, size: int) -> None:
        self._path, self._size = path, size
        self._free = memoryview(b"")

    def take(self) -> memoryview:
        if not self._free:
            with self._path.open("a+b", buffering=0) as file:
                start = file.tell()
                length = file.write(bytes(self._size * mmap.ALLOCATIONGRANULARITY))
                self._free = memoryview(mmap.mmap(file.fileno(), length, offset=start))
        slot, self._free = self._free[: self._size], self._free[self._size :]
        return slot


class Journal:
    def __init__(self, folder: str) -> None:
        stem = Path(folder, secrets.token_hex(12))
        stem.parent.mkdir(parents=True, exist_ok=True)
        self._words = stem.with_suffix(".words").open("xb", buffering=0)
        self._cells = _Slots(stem.with_suffix(".cells"), CELL.size)
        self._drops = _Slots(stem.with_suffix(".drops"), _DROP.size)
        self._numbers: dict[object, int] = {}
        self._known_cells: dict[tuple[str, ...], memoryview] = {}
        self._word_count = 0
        self._lock = threading.Lock()

    def __del__(self) -> None:
        self._words.close()

    def cell(self, key: tuple[str, ...]) -> memoryview:
        with self._lock:
            if key not in self._known_cells:
                self._known_cells[key] = self._cells.take().cast("Q")
                self._known_cells[key][0] = self._new_word(key)
            return self._known_cells[key]

    def drop(self, cell: int, origin: int, id: str | None, value: float | str | None, other: int) -> None:
        """The origins are packed, and 0 is none."""
        with self._lock:
            note = self._word(value) if isinstance(value, str) else 0
            number = math.nan if value is None or note else value
            fields = cell, note, *self._spelt(origin, id), *self._spelt(other, None), number
            _DROP.pack_into(self._drops.take(), 0, *fields)

    def _spelt(self, origin: int, id: str | None) -> tuple[int, int, int]:
        if not origin:
            return 0, 0, 0
        source, position, own_id = unpack(origin)
        file = source.file and self._word((source.file, source.options, source.version))
        id = own_id if id is None else id
        return file or 0, 0 if id is None else self._new_word(id), position

    def _word(self, value: object) -> int:
        if value not in self._numbers:
            self._numbers[value] = self._new_word(value)
        return self._numbers[value]

    def _new_word(self, value: object) -> int:
        self._words.write(json.dumps(value).encode() + b"\n")
        self._word_count += 1
        return self._word_count


def journals_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.cells"))


def read_words(journal: Path) -> list[Any]:
    """Each word at its number. A killed process may have left half a line."""
    return [None, *map(json.loads, journal.with_suffix(".words").read_bytes().split(b"\n")[:-1])]

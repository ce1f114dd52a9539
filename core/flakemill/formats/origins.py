"""Where a record came from: a tuple for people, and one integer for batches and for tables of millions.

The integer is a packed origin. Its high bits number a `Source` of this process and its forks, and its low
bits are the position there.
"""

import hashlib
import json
import os
import threading
from pathlib import Path
from typing import NamedTuple

from flakemill._files import GIVEN_TIME

POSITION_BITS = 40
_LONGEST_ID = 256


class Origin(NamedTuple):
    file: str | None  # None for a record that a script made
    position: int  # its line, row or item, from 1; without a file, its place among the script's records
    id: str | None = None  # its `id` field, where the file may not tell which record it is
    options: str | None = None  # the JSON of the arguments of `read_records` that the file needs


class Source(NamedTuple):
    """A file as it was when it was read. With no `file`, a script's own records."""

    file: str | None
    options: str | None = None
    unit: str = "line"  # what a position counts
    identity: int = 0  # the same wherever these records are read
    in_store: bool = False  # so that it cannot change, and other shards can read it
    version: str | None = None  # outside the store, what `version_of` said


# Under number 1, a position points into `_ids`.
_sources = [Source(None), Source(None)]
_bases: dict[Source, int] = {}
_ids = bytearray()
_lock = threading.Lock()


def file_source(path: Path, options: str | None, unit: str) -> Source:
    real, status = path.resolve(), path.stat()
    in_store = real.is_relative_to(os.environ.get("NIX_STORE") or "/nix/store")
    version = None if in_store else version_of(path)
    top = Path(os.environ.get("NIX_BUILD_TOP") or "/build").resolve()
    if status.st_mtime == GIVEN_TIME and real.is_relative_to(top):  # each shard's copy of `directoryPath`
        real, in_store = real.relative_to(top), True
    facts = ascii((str(real), options, status.st_size, status.st_mtime_ns))
    identity = int.from_bytes(hashlib.sha256(facts.encode()).digest()[:7])
    return Source(os.path.normpath(path), options, unit, identity, in_store, version)


def version_of(path: Path) -> str:
    """Changes when the file is replaced or written to."""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def base_of(source: Source) -> int:
    """What a position in the source is added to, to make a packed origin."""
    with _lock:
        if source not in _bases:
            _bases[source] = len(_sources) << POSITION_BITS
            _sources.append(source)
        return _bases[source]


def with_id(position: int, id: str) -> int:
    """The packed origin of a script's own record, for when the record itself is gone."""
    with _lock:
        start = len(_ids)
        _ids.extend(f"{position} {json.dumps(id)}\n".encode())
    return (1 << POSITION_BITS) + start


def unpack(packed: int) -> tuple[Source, int, str | None]:
    """The source, the position, and any id that `with_id` was given."""
    number, low = divmod(packed, 1 << POSITION_BITS)
    if number == 1:
        position, _, id = _ids[low : _ids.index(b"\n", low)].partition(b" ")
        return _sources[1], int(position), json.loads(id)
    return _sources[number], low, None


def describe(packed: int) -> str:
    """For a message."""
    source, position, _ = unpack(packed)
    return f"Record {position}" if source.file is None else f"{source.file}, {source.unit} {position}"


def id_text(value: object) -> str | None:
    """An `id` field as the ledger has it. A long one may be the very text that the ledger must not hold."""
    if value is None or isinstance(value, dict | list | bytes):
        return None
    text = str(value).encode(errors="backslashreplace").decode()
    return text if len(text) <= _LONGEST_ID else None

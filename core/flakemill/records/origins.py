"""Where a record came from, as a tuple for people and as one integer for tables of millions."""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from flakemill._files import GIVEN_TIME

_POSITION_BITS = 40
_LONGEST_ID = 256


class Origin(NamedTuple):
    file: str | None  # None for a record that a script made
    position: int  # its line, row or item, from 1; without a file, its place among the script's records
    id: str | None = None  # its `id` field, where the file may not tell which record it is
    options: str | None = None  # the JSON of the arguments of `read_records` that the file needs


# What the high bits of a packed origin stand for. Number 1 means that the low ones point into `_ids`.
_files: list[tuple[str | None, str | None]] = [(None, None), (None, None)]
_bases: dict[tuple[str | None, str | None], int] = {(None, None): 0}
_ids = bytearray()


def describe_file(path: Path, options: str | None) -> tuple[int, bool]:
    """A number that is the same whenever these records are read, and whether other shards can read them."""
    real, status = path.resolve(), path.stat()
    in_store = real.is_relative_to(os.environ.get("NIX_STORE") or "/nix/store")
    top = Path(os.environ.get("NIX_BUILD_TOP") or "/build").resolve()
    if status.st_mtime == GIVEN_TIME and real.is_relative_to(top):  # each shard's copy of `directoryPath`
        real, in_store = real.relative_to(top), True
    facts = ascii((str(real), options, status.st_size, status.st_mtime_ns))
    return int.from_bytes(hashlib.sha256(facts.encode()).digest()[:8]), in_store


def id_of(record: object) -> str | None:
    """A long one is left out, as it may be the very text that the ledger must not hold."""
    value = record.get("id") if isinstance(record, dict) else None
    if value is None or isinstance(value, dict | list | bytes):
        return None
    text = str(value).encode(errors="backslashreplace").decode()
    return text if len(text) <= _LONGEST_ID else None


def pack(origin: Origin) -> int:
    """A number that `unpack` understands in this process and in its forks. In a file, position n adds n."""
    if origin.file is None and origin.id is not None:
        start = len(_ids)
        _ids.extend(f"{origin.position} {json.dumps(origin.id)}\n".encode())
        return (1 << _POSITION_BITS) + start
    file = origin.file, origin.options
    if file not in _bases:
        _bases[file] = len(_files) << _POSITION_BITS
        _files.append(file)
    return _bases[file] + origin.position


def unpack(packed: int) -> tuple[str | None, int, str | None, str | None]:
    """The fields of an Origin."""
    number, low = divmod(packed, 1 << _POSITION_BITS)
    if number == 1:
        position, _, id = _ids[low : _ids.index(b"\n", low)].partition(b" ")
        return None, int(position), json.loads(id), None
    file, options = _files[number]
    return file, low, None, options

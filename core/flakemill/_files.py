"""File helpers for every layer."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from flakemill._unfinished import Mark
from flakemill.errors import FormatError

StrPath = str | os.PathLike[str]

# The time of the files that a step is given (1980, the first that zip can hold). A later one marks a write.
GIVEN_TIME = 315532800


def partial_beside(target: Path) -> Path:
    """An unused, hidden name from which a rename leads to `target`."""
    return target.with_name(f".{secrets.token_hex(8)}.partial")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only once the block has ended without an error."""
    target = Path(path)
    partial, mark = partial_beside(target), Mark(target)
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
        mark.clear()
    finally:
        mark.give_up()
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object, **options: Any) -> None:
    """Whole or not at all. `options` are those of `json.dumps`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(json.dumps(value, **options).encode() + b"\n")


def read_versioned(path: Path, latest: int, remedy: str) -> dict[str, Any]:
    """One of our JSON files, unless it is damaged or of a later version. Empty if it holds no object."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is damaged ({error}). {remedy}") from None
    match content:
        case {"version": int(version)} if version > latest:
            raise FormatError(f"{path} has format version {version}. Upgrade flakemill to read it.")
    return content if isinstance(content, dict) else {}


def sha256_of(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    """The user's cache folder for flakemill. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flakemill")

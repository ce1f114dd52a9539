"""Hashing a location's files, and remembering the hashes so that the next pin reads only what changed."""

import hashlib
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from rich.filesize import decimal

from flakemill._files import cache_folder, write_json
from flakemill.builder.narhash import sri
from flakemill.errors import FetchError
from flakemill.host.sources.location import FileState, Location
from flakemill.host.sources.progress import client_for


def hash_files(location: Location, files: Mapping[str, FileState]) -> dict[str, str]:
    """Each file's SHA-256."""
    known = _recall(location)
    new = [
        path for path, file in files.items() if not file.version or known.get(path, [0])[0] != file.version
    ]
    size = sum(files[path].size or 0 for path in new)
    with client_for(
        f"Hashing {len(new):,} of {len(files):,} files in {location} ({decimal(size)})"
    ) as client:

        def hash_file(path: str) -> None:
            digest, length, listed = hashlib.sha256(), 0, files[path]
            changed = FetchError(f"{location}/{path} changed while it was read. Pin it again.")
            try:
                for chunk in location.read(path, client):
                    digest.update(chunk)
                    length += len(chunk)
            except FileNotFoundError:
                raise changed from None
            # A bucket's objects are replaced whole, but a folder's files can be written meanwhile.
            now = location.describe(path, {}).version if location.is_local else None
            if listed.size not in (None, length) or (now and listed.version not in (None, now)):
                raise changed
            known[path] = listed.version or "", sri(digest.hexdigest())

        client.progress.expect(size)
        try:
            client.in_parallel(hash_file, new)
        finally:  # an interrupted pin keeps what it has done
            _remember(location, known)
    return {path: known[path][1] for path in files}


def forget(location: Location, paths: Collection[str]) -> None:
    """Have the next pin read these files, whatever their times say."""
    _remember(location, {path: entry for path, entry in _recall(location).items() if path not in paths})


def _file(location: Location) -> Path:
    return cache_folder() / "hashes" / f"{hashlib.sha256(os.fsencode(location.text)).hexdigest()[:32]}.json"


def _recall(location: Location) -> dict[str, tuple[str, str]]:
    """The version and the hash of each file, as last seen."""
    try:
        return msgspec.json.decode(_file(location).read_bytes(), type=dict[str, tuple[str, str]])
    except (OSError, msgspec.DecodeError):
        return {}


def _remember(location: Location, known: Mapping[str, tuple[str, str]]) -> None:
    with suppress(OSError):  # it only saves time
        _file(location).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_json(_file(location), known)

"""Bringing pinned files from a location, or from a mirror of any source, into the store."""

import hashlib
import shlex
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from flakemill._sequences import counted
from flakemill.builder.narhash import nar_hash, sri
from flakemill.errors import FetchError
from flakemill.fetch.globs import select
from flakemill.fetch.pinned import Download
from flakemill.fetch.source_folder import file_name
from flakemill.fetch.transfer import Client
from flakemill.host import configuration, nix
from flakemill.host.sources import hashing, mirrors
from flakemill.host.sources.location import Location
from flakemill.host.sources.progress import client_for

# Files wait on disk until there are this many of them, or of their bytes, since each call of Nix takes time.
_BATCH_FILES, _BATCH_BYTES = 500, 256 << 20
_MOST_PROBLEMS = 10


def copy_to_store(downloads: Sequence[Download], mirror: str | None, scratch: Path) -> None:
    """`downloads` are of one source. `scratch` is an empty folder."""
    first = downloads[0]
    location = Location(mirror or first["location"])
    if first["kind"] == "url":
        location, name = location.as_file() or (location, file_name(first["url"]))
        downloads = [{**first, "path": name}]
    if first["kind"] == "hub":
        _copy_tree(location, first, scratch / first["name"])
        return
    files = [download for download in downloads if download["kind"] != "listing"]
    problems = _copy_files(location, files, scratch) if files else {}
    for listing in (download for download in downloads if download["kind"] == "listing" and not problems):
        # It stands for the revision's having every pinned file, also those that the store has already.
        rest = listing["files"].keys() - {file["path"] for file in files}
        found = hashing.hash_files(location, {path: location.describe(path, {}) for path in rest})
        problems = {path: "has changed" for path in found if found[path] != sri(listing["files"][path])}
        if not problems:
            (scratch / listing["name"]).touch()
            add_named([listing], scratch)
    # Asked only now, since a user may have the right to read a bucket's files and not to list them.
    if set(problems.values()) == {"is missing"} and not location.exists():
        raise FetchError(f"{location} does not exist on this machine.\n{_elsewhere(first)}")
    if problems:
        hashing.forget(location, problems)
        raise _not_as_pinned(location, problems, first, is_mirror=mirror is not None)


def _copy(location: Location, path: str, target: Path, client: Client) -> str:
    digest = hashlib.sha256()
    with target.open("wb") as file:
        for chunk in location.read(path, client):
            digest.update(chunk)
            file.write(chunk)
    return sri(digest.hexdigest())


def _copy_files(location: Location, files: Sequence[Download], scratch: Path) -> dict[str, str]:
    """Store the files that are as pinned, and say what is wrong with the others."""
    problems: dict[str, str] = {}
    batch: list[Download] = []
    lock, size = threading.Lock(), 0

    def fetch(file: Download) -> None:
        nonlocal size
        if len(problems) >= _MOST_PROBLEMS:
            return
        target = scratch / file["name"]
        try:
            if _copy(location, file["path"], target, client) != sri(file["hash"]):
                problems[file["path"]] = "has changed"
        except FileNotFoundError:
            problems[file["path"]] = "is missing"
        if file["path"] in problems:
            target.unlink()
            return
        with lock:  # the other threads wait here, which bounds what lies in `scratch`
            batch.append(file)
            size += target.stat().st_size
            if len(batch) >= _BATCH_FILES or size >= _BATCH_BYTES:
                add_named(batch, scratch)
                batch.clear()
                size = 0

    count = counted(len(files), "file")
    with client_for(f"Fetching {count} from {location} for {files[0]['owner']}") as client:
        client.in_parallel(fetch, files)
    if batch:
        add_named(batch, scratch)
    return problems


def _copy_tree(location: Location, tree: Download, folder: Path) -> None:
    with client_for(f"Fetching {location} for {tree['owner']}") as client:

        def fetch(path: str) -> None:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            _copy(location, path, folder / path, client)

        paths = select(list(location.paths()), tree["include"], str(location), is_pinned=True)
        client.in_parallel(fetch, paths)
    if nar_hash(folder) != sri(tree["hash"]):
        raise FetchError(
            f"the mirror {location} does not hold exactly the pinned files of {tree['repo']}. "
            "Hidden files, such as .gitattributes, count. To build on it as it is, use --src."
        )
    add_named([tree], folder.parent)


def add_named(downloads: Sequence[Download], scratch: Path) -> None:
    """Move each download from `scratch`, where it lies under its store path's name, into the store."""
    paths = [scratch / download["name"] for download in downloads]
    is_tree = paths[0].is_dir()
    for download, added in zip(downloads, nix.add_fixed(paths, recursive=is_tree), strict=True):
        if added != download["storePath"]:
            raise FetchError(f"Nix stored the download as {added}, not as {download['storePath']}.")
    for path in paths:
        shutil.rmtree(path) if is_tree else path.unlink()


def _elsewhere(download: Download) -> str:
    name = download["owner"].removeprefix("datasets.")
    return (
        f"If this machine has the pinned files elsewhere, add --mirror {name}=LOCATION, "
        f"or list them under [mirrors] in {configuration.file()}."
    )


def _not_as_pinned(
    location: Location, problems: dict[str, str], first: Download, *, is_mirror: bool
) -> FetchError:
    lines = [f"{'the mirror ' * is_mirror}{location} does not hold the pinned files:"]
    lines += [f"  {path} {problem}" for path, problem in sorted(problems.items())]
    if len(problems) >= _MOST_PROBLEMS:
        lines.append("  and perhaps more.")
    if is_mirror:
        lines.append(f"Bring it up to date with {mirrors.origin(first)}, or name another.")
    else:
        lines.append(_elsewhere(first))
    if first["kind"] == "location":
        lines.append("To take the data as it is now, pin it again (with your --include options, if any):")
        lines.append(f"  flakemill pin {shlex.quote(first['location'])}")
    return FetchError("\n".join(lines))

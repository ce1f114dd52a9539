"""Finding the hashes of a repository, a URL or a location, as a `src`."""

import glob
import hashlib
import json
import re
from pathlib import Path
from urllib.parse import unquote

from flakemill._files import write_json
from flakemill.builder.narhash import nar_hash
from flakemill.errors import FetchError
from flakemill.fetch import src_blocks
from flakemill.fetch.globs import select
from flakemill.fetch.hub import Repository, UnknownRevisionError
from flakemill.fetch.pinned import hash_files
from flakemill.fetch.src_blocks import Src
from flakemill.fetch.url_file import download_url, in_place_of_data
from flakemill.host import output
from flakemill.host.project import git_files
from flakemill.host.sources import downloads, hashing
from flakemill.host.sources.location import Location
from flakemill.host.sources.progress import client_for

_LONGEST_INLINE = 20
_REVISION_AND_PATH = re.compile(r"(refs/(?:convert|pr)/[^/]+|[^/]+)/?(.*)", re.DOTALL)
# Nix's strings cannot hold bytes that are not UTF-8, and an object's key need not be a path.
_UNFIT_PATH = re.compile(r"[\0\ud800-\udfff]|(^|/)\.{0,2}(/|$)")


def pin_repository(kind: str, name: str, within: str, include: list[str] | None, by_file: bool) -> Src:
    """`within` is REV or REV/PATH, as the Hub's own URLs have it."""
    rev, path = map(unquote, next(_REVISION_AND_PATH.finditer(within)).groups())
    with client_for(f"Fetching {name} at {within}") as client:
        repository = Repository(client, kind, name, rev)
        try:
            listed = repository.entries
        except UnknownRevisionError:
            if not path:
                raise
            repository, path = Repository(client, kind, name, unquote(within)), ""  # a branch such as dev/v2
        if path := path.rstrip("/"):
            is_folder = any(other.startswith(f"{path}/") for other in listed)
            if is_folder:
                include = [f"{glob.escape(path)}/{each}" for each in include or [""]]
            elif include:
                raise FetchError(f"{path} is no folder of {name}, so it cannot go with --include.")
            else:
                include = [glob.escape(path) if path in listed else path]
        entries, rev = repository.select(include), repository.lasting_rev
        if rev != repository.commit:
            output.note(
                f"The Hub deletes the old commits of {rev}, so this names the branch. The hashes pin the "
                "data, but it can be fetched only until the Hub converts the dataset again."
            )
        if by_file:
            with downloads.files_workspace(repository) as folder:
                hashes = hash_files(repository, [entry.path for entry in entries], folder)
            return src_blocks.files_src(kind, name, rev, hashes) | {"size": sum(it.size for it in entries)}
        with downloads.tree_workspace(repository, include) as folder:
            repository.download(entries, folder)
            return src_blocks.hub_src(kind, name, rev, include, nar_hash(folder))


def pin_url(url: str, unpack: bool) -> Src:
    with client_for(f"Fetching {url}") as client, downloads.workspace("url", url) as file:
        found = download_url(client, url, file)
        if impostor := in_place_of_data(url, file):
            raise FetchError(f'{impostor}\nIf you do want what came, write `hash = "";` and build.')
    return src_blocks.url_src(url, found, unpack)


def pin_location(text: str, include: list[str] | None) -> Src:
    location = Location(text)
    if file := location.as_file():
        location, name = file
        found: dict[str, dict[str, object]] = {name: {}}
    elif location.exists():
        location.require_outside_tables()
        found = location.paths()
    else:
        raise FetchError(f"{location} does not exist, or holds no files.")
    paths = select(list(found), include, str(location), is_pinned=False)
    if unfit := next(filter(_UNFIT_PATH.search, paths), None):
        raise FetchError(f"a flake cannot name {unfit!r}. Rename it, or leave it out with --include.")
    states = {path: location.describe(path, found[path]) for path in paths}
    src: Src = {"location": location.text, "files": hashing.hash_files(location, states)}
    sizes = [state.size for state in states.values() if state.size is not None]
    return src | {"size": sum(sizes)} if len(sizes) == len(states) else src


def with_list_beside_flake(src: Src, include: list[str] | None, root: Path) -> Src:
    """Move a long list of files to a JSON file in `root`, which the same command rewrites and no other."""
    digest = hashlib.sha256(json.dumps([src["location"], sorted(include or [])]).encode()).hexdigest()
    label = re.sub(r"[^A-Za-z0-9_-]+", "_", src["location"].rpartition("/")[2])[:40]
    file = root / f"{label}-{digest[:8]}.files.json"
    if len(src["files"]) <= _LONGEST_INLINE and not file.exists():
        return src
    try:
        old = dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):  # as after a conflict in a merge
        old = {}
    new = src["files"]
    write_json(file, new, indent=2, ensure_ascii=False)
    git_files.track(file)
    changed = sum(old[path] != new[path] for path in old.keys() & new.keys())
    output.note(
        f"Wrote {file}: {len(new.keys() - old.keys()):,} added, {changed:,} changed, "
        f"{len(old.keys() - new.keys()):,} removed. Commit it."
    )
    return src | {"files": Path(file.name)}

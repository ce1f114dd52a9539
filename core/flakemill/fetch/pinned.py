"""Fetching and checking what prepare/sources/default.nix describes. The host and the derivations share this.

A download is a dict with `owner` (the dataset), `name` (of its store path) and `kind`:

- "hub": a repository's tree. `repoType`, `repo`, `rev`, `include`, `hash`.
- "file": one file of a repository. `repoType`, `repo`, `rev`, `path`, `hash`.
- "listing": an empty file, made only if `rev` has the pinned files. `repoType`, `repo`, `rev`, `files`.
- "url": one file. `url`, `unpack`, `hash`.
- "location": one file of a folder or a bucket, which only the host can fetch. `location`, `path`, `hash`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flakemill._files import sha256_of
from flakemill.builder.narhash import nar_hash, sri
from flakemill.errors import FetchError
from flakemill.fetch import src_blocks
from flakemill.fetch.hub import Repository
from flakemill.fetch.transfer import Client, UnavailableError
from flakemill.fetch.url_file import download_url, in_place_of_data

Download = Mapping[str, Any]


@contextmanager
def on_behalf_of(owner: str) -> Iterator[None]:
    """Put the dataset's name on errors, and offer a local copy where the server is the trouble."""
    try:
        yield
    except UnavailableError as error:
        raise FetchError(
            f"{owner}.src: {error}\n"
            "To build from a local copy, use `flakemill build NAME --src [DATASET=]PATH`, as in:\n"
            f"  flakemill build {owner.rpartition('.')[2]} --src ./my-copy\n"
            "If the copy has exactly the pinned files, --mirror NAME=LOCATION also keeps the store path."
        ) from None
    except OSError as error:
        raise FetchError(f"{owner}.src: {error}") from None


def repository_of(client: Client, download: Download) -> Repository:
    return Repository(client, download["repoType"], download["repo"], download["rev"])


def fetch_tree(repository: Repository, download: Download, folder: Path) -> None:
    pinned = sri(download["hash"])
    repository.download(repository.select(download["include"], is_pinned=bool(pinned)), folder)
    if (found := nar_hash(folder)) != pinned:
        repository.select(download["include"])  # a new hash is offered only for what `pin` would take
        src = src_blocks.hub_src(
            repository.kind, repository.name, repository.lasting_rev, download["include"], found
        )
        raise src_blocks.mismatch(_at_commit(repository), {"": (pinned, found)}, src)


def fetch_file(repository: Repository, download: Download, target: Path) -> None:
    path, pinned = download["path"], sri(download["hash"])
    repository.download_file(path, target, target.parent)
    if (found := sri(sha256_of(target))) == pinned:
        return
    if not repository.entry(path).describes(target):
        raise repository.damaged(path)
    _compare(repository, {path: pinned}, {path: found}, whole=False)


def hash_files(repository: Repository, paths: list[str], folder: Path) -> dict[str, str]:
    """Each file's hash: from the listing where it has one, else by downloading the file into `folder`."""
    entries = [repository.entry(path) for path in paths]
    repository.download([entry for entry in entries if not entry.sha256], folder)
    return {entry.path: sri(entry.sha256 or sha256_of(folder / entry.path)) for entry in entries}


def check_files(
    repository: Repository, files: Mapping[str, str], folder: Path, *, whole: bool = True
) -> None:
    """Make sure that the revision holds these files with these hashes."""
    _compare(repository, files, hash_files(repository, list(files), folder), whole=whole)


def fetch_url(client: Client, download: Download, target: Path) -> None:
    url, pinned = download["url"], sri(download["hash"])
    found = download_url(client, url, target, pinned)
    if found == pinned:
        return
    error = src_blocks.mismatch(
        url, {"": (pinned, found)}, src_blocks.url_src(url, found, download["unpack"])
    )
    if impostor := in_place_of_data(url, target):
        # Only an empty hash gets the block, for the user who does want such a file.
        raise UnavailableError(impostor) if pinned else FetchError(f"{impostor}\nOtherwise, {error}")
    raise error


def _at_commit(repository: Repository) -> str:
    return f"{repository.name} at commit {repository.commit}"


def _compare(
    repository: Repository, pinned: Mapping[str, str], found: dict[str, str], *, whole: bool
) -> None:
    wrong = {path: (sri(pinned[path]), found[path]) for path in found if sri(pinned[path]) != found[path]}
    if wrong:
        src = src_blocks.files_src(repository.kind, repository.name, repository.lasting_rev, found)
        raise src_blocks.mismatch(_at_commit(repository), wrong, src, whole=whole)

"""Downloading on the host: progress bars, a folder that outlives an interruption, and the store."""

import hashlib
import json
import os
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from rich import progress as bars

from flakemill._files import cache_folder
from flakemill.errors import FetchError
from flakemill.fetch import pinned
from flakemill.fetch.hub import Entry, Repository
from flakemill.fetch.pinned import Download
from flakemill.fetch.transfer import Client, Progress
from flakemill.host import nix, output

_KEPT_SECONDS = 7 * 24 * 3600


class _Bar(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._task = display.add_task("", total=None)
        self._lock = threading.Lock()
        self._total = 0

    def expect(self, size: int) -> None:
        with self._lock:
            self._total += size
            self._display.update(self._task, total=self._total or None)

    def advance(self, size: int) -> None:
        self._display.advance(self._task, size)

    def note(self, message: str) -> None:
        output.note(message)


@contextmanager
def client_for(label: str) -> Iterator[Client]:
    """A client that shows a bar on a terminal, and one line anywhere else."""
    if not os.environ.get("SSL_CERT_FILE") and Path(os.environ.get("NIX_SSL_CERT_FILE", "")).is_file():
        os.environ["SSL_CERT_FILE"] = os.environ["NIX_SSL_CERT_FILE"]
    output.note(f"Fetching {label}")
    columns = (
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    hidden = not output.stderr.is_terminal
    with bars.Progress(*columns, console=output.stderr, transient=True, disable=hidden) as display:
        yield Client(_Bar(display))


@contextmanager
def _workspace(*key: object) -> Iterator[Path]:
    """The place for the data that `key` names, in a cache folder that one process holds at a time.

    It stays until the data is in the store, so an interrupted fetch resumes, and a build does not
    download again what `flakemill pin` or a wrong hash has already brought.
    """
    folder = cache_folder() / "sources" / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        sweep(_KEPT_SECONDS)
        yield folder / "content"


def sweep(seconds: float) -> None:
    """Delete the downloads that no process holds, and that none has used for so long."""
    for folder in (cache_folder() / "sources").glob("*/"):
        with suppress(OSError):  # as for a lock that is held
            if folder.is_dir() and folder.stat().st_mtime < time.time() - seconds:
                with FileLock(f"{folder}.lock", timeout=0):
                    shutil.rmtree(folder)


def tree_workspace(repository: Repository, include: Sequence[str] | None) -> AbstractContextManager[Path]:
    return _workspace("tree", repository.kind, repository.name, repository.commit, include)


def files_workspace(repository: Repository) -> AbstractContextManager[Path]:
    return _workspace("files", repository.kind, repository.name, repository.commit)


def url_workspace(url: str) -> AbstractContextManager[Path]:
    return _workspace("url", url)


def add_to_store(missing: Sequence[Download]) -> None:
    """Fetch and verify each download, and add it as its derivation would have made it."""
    sources: dict[tuple[str, str], list[Download]] = defaultdict(list)
    for download in missing:
        origin = download.get("url") or f"{download['repo']} at {download['rev']}"
        sources[download["owner"], origin].append(download)
    for (owner, origin), group in sources.items():
        first = group[0]
        with pinned.on_behalf_of(owner), client_for(f"{origin} for {owner}") as client:
            if first["kind"] == "url":
                _add_url(client, first)
            elif first["kind"] == "hub":
                _add_tree(pinned.repository_of(client, first), first)
            else:
                _add_files(pinned.repository_of(client, first), group)


def _add_url(client: Client, download: Download) -> None:
    with url_workspace(download["url"]) as file:
        if nix.missing([download["storePath"]]):  # another build may have held the folder
            pinned.fetch_url(client, download, file)
            _move_to_store(file, download, file.parent)
        shutil.rmtree(file.parent)


def _add_tree(repository: Repository, download: Download) -> None:
    with tree_workspace(repository, download["include"]) as folder:
        if nix.missing([download["storePath"]]):
            pinned.fetch_tree(repository, download, folder)
            _move_to_store(folder, download, folder.parent)
        shutil.rmtree(folder.parent)


def _add_files(repository: Repository, group: Sequence[Download]) -> None:
    files = {download["path"]: download for download in group if download["kind"] == "file"}
    listing = next((download for download in group if download["kind"] == "listing"), None)
    with files_workspace(repository) as folder:
        # The pins are checked first, so that a wrong one costs no large download.
        hashes = listing["files"] if listing else {path: file["hash"] for path, file in files.items()}
        pinned.check_files(repository, hashes, folder, whole=listing is not None)

        def add(entry: Entry) -> None:
            _move_to_store(folder / entry.path, files[entry.path], folder.parent)

        repository.download([repository.entry(path) for path in files], folder, arrived=add)
        if listing:
            (folder.parent / "empty").touch()
            _move_to_store(folder.parent / "empty", listing, folder.parent)
        shutil.rmtree(folder.parent)


def _move_to_store(content: Path, download: Download, scratch: Path) -> None:
    is_tree = content.is_dir()
    named = content.rename(scratch / download["name"])  # Nix names the store path after the file
    try:
        added = nix.add_fixed([named], recursive=is_tree)
    finally:
        named.rename(content)
    if added != [download["storePath"]]:
        raise FetchError(f"Nix stored the download as {added[0]}, not as {download['storePath']}.")
    if not is_tree:
        content.unlink()  # a source of many files never needs room for two copies of them all

"""Downloading on the host: a folder that outlives an interruption, and the store."""

import hashlib
import json
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from flakemill._files import cache_folder
from flakemill.fetch import pinned
from flakemill.fetch.hub import ListedFile, Repository
from flakemill.fetch.pinned import Download
from flakemill.fetch.transfer import Client, without_secrets
from flakemill.host import nix
from flakemill.host.sources import mirrors
from flakemill.host.sources.copying import add_named, copy_to_store
from flakemill.host.sources.progress import client_for

_KEPT_SECONDS = 7 * 24 * 3600


@contextmanager
def workspace(*key: object) -> Iterator[Path]:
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
    return workspace("tree", repository.kind, repository.name, repository.commit, include)


def files_workspace(repository: Repository) -> AbstractContextManager[Path]:
    return workspace("files", repository.kind, repository.name, repository.commit)


def add_to_store(missing: Sequence[Download]) -> None:
    """Fetch and verify each download, and add it as its derivation would have made it."""
    sources: dict[tuple[str, str], list[Download]] = defaultdict(list)
    for download in {download["storePath"]: download for download in missing}.values():
        sources[download["owner"], mirrors.origin(download)].append(download)
    settings = mirrors.configured()
    for (owner, origin), group in sources.items():
        first, mirror = group[0], mirrors.mirror_of(group[0], settings)
        if first["kind"] == "url" and mirror and mirror.startswith(("http://", "https://")):
            first, origin, mirror = {**first, "url": mirror}, without_secrets(mirror), None
        with pinned.on_behalf_of(owner):
            if mirror or first["kind"] == "location":
                _add_copies(group, mirror)
                continue
            at = f" at {first['rev']}" if "rev" in first else ""
            with client_for(f"Fetching {origin}{at} for {owner}") as client:
                if first["kind"] == "url":
                    _add_url(client, first)
                elif first["kind"] == "hub":
                    _add_tree(pinned.repository_of(client, first), first)
                else:
                    _add_files(pinned.repository_of(client, first), group)


def _add_copies(group: Sequence[Download], mirror: str | None) -> None:
    with workspace("copies", mirrors.origin(group[0])) as folder:
        absent = nix.missing(download["storePath"] for download in group)  # another build may have held it
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            if absent:
                copy_to_store([each for each in group if each["storePath"] in absent], mirror, folder)
        finally:
            shutil.rmtree(folder.parent)


def _add_url(client: Client, download: Download) -> None:
    with workspace("url", download["url"]) as file:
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

        def add(entry: ListedFile) -> None:
            _move_to_store(folder / entry.path, files[entry.path], folder.parent)

        repository.download([repository.entry(path) for path in files], folder, arrived=add)
        if listing:
            (folder.parent / "empty").touch()
            _move_to_store(folder.parent / "empty", listing, folder.parent)
        shutil.rmtree(folder.parent)


def _move_to_store(content: Path, download: Download, scratch: Path) -> None:
    named = content.rename(scratch / download["name"])
    try:
        add_named([download], scratch)
    except BaseException:
        named.rename(content)  # where the next run looks for it
        raise

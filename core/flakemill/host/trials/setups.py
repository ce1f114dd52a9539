"""All that Nix has to say about a try, kept for as long as nothing that could change it has changed."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from flakemill._files import write_json
from flakemill.host.builds.last_build import project_state
from flakemill.host.trials import disk_files


class Request(msgspec.Struct):
    root: Path
    name: str
    shard: str | None
    toolchain: str | None
    sources: dict[str, Path]


class Setup(msgspec.Struct, kw_only=True):
    """How to start one step or shard. Names are relative to `top`."""

    owner: str
    shard: str | None
    top: str
    scripts: str | None
    modules: list[str]
    launcher: list[str]
    command: list[str]
    attributes: dict[str, Any]  # its derivation's, without the store's copies of `scripts` and `modules`
    needs: list[str]  # where its inputs and its toolchain lie on disk
    read: list[tuple[str, bool]]  # as disk_files.names takes it
    free: list[str] = []  # the files whose content has no bearing on all this
    fingerprint: str = ""


def folder_for(root: Path, key: object) -> Path:
    return project_state(root) / "tries" / hashlib.sha256(ascii(key).encode()).hexdigest()[:16]


def versions(request: Request, top: Path, read: list[tuple[str, bool]]) -> dict[str, str]:
    """That of each of the flake's files."""
    return {name: disk_files.version_of(top / name) for name in disk_files.names(request.root, top, read)}


def surroundings(request: Request) -> list[object]:
    """What else an evaluation depends on: Nix, its settings, and the files of --src."""
    nix = [os.path.realpath(shutil.which("nix") or ""), os.environ.get("NIX_REMOTE")]
    waiting, found = list(request.sources.values()), {}
    for start in waiting:
        for file in disk_files.files_at(start):
            if file not in found:
                found[file] = disk_files.version_of(file)
                waiting += [file.resolve()] * file.is_symlink()
    return [nix, os.environ.get("NIX_CONFIG"), found]


def fingerprint(versions: dict[str, str], surroundings: list[object], free: list[str]) -> str:
    return hashlib.sha256(ascii([versions | dict.fromkeys(free), surroundings]).encode()).hexdigest()


def setup_for(request: Request, mirrors: list[str], *, verbose: bool) -> Setup:
    """With all that it needs in the store."""
    file, read = folder_for(request.root, request).with_suffix(".json"), []
    with suppress(FileNotFoundError, msgspec.MsgspecError):
        kept = msgspec.json.decode(file.read_bytes(), type=Setup)
        now = versions(request, Path(kept.top), read := kept.read)
        is_current = kept.fingerprint == fingerprint(now, surroundings(request), kept.free)
        if is_current and all(map(os.path.exists, kept.needs)):
            return kept
    from flakemill.host.trials.planning import planned  # slow to import

    setup = planned(request, read, mirrors, verbose=verbose)
    write_json(file, msgspec.to_builtins(setup))
    return setup

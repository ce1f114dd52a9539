"""Inputs of a flake that lie on this machine, such as a clone of flakemill, and that Nix cannot find."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from flakemill.errors import BuildError
from flakemill.host.project import git_files

_FETCHING = re.compile(r"program .git. failed|libgit2|Git revision")
_IN_FLAKE = re.compile(r'([\w-]+)(?:\.url| *= *\{\s*url) *= *"(?:(?:git\+)?file://|path:)(/[^"?#]*)')


def _inputs(flake: str, lock: str) -> Iterator[tuple[str, str, str | None]]:
    """The name, the folder and the locked commit of each. flake.nix has the last word on the folder."""
    written = {name: unquote(path) for name, path in _IN_FLAKE.findall(flake)}
    with suppress(ValueError, KeyError):
        for name, node in json.loads(lock)["nodes"].items():
            locked = node.get("locked", {})
            url = urlsplit(locked.get("url", ""))
            folder = unquote(url.path) if url.scheme == "file" else locked.get("path", "")
            if folder.startswith("/") and Path(written.get(name, folder)) == Path(folder):
                yield name, folder, locked.get("rev")
    yield from ((name, folder, None) for name, folder in written.items())


def _text(root: Path, name: str, revision: str | None) -> str:
    if revision:
        return git_files.text_at(root, revision, name)
    return (root / name).read_text(errors="replace") if (root / name).exists() else ""


def explain(root: Path, message: str, revision: str | None) -> None:
    """Raise a better error if an evaluation failed because such an input is not where it was."""
    for name, folder, commit in _inputs(
        *(_text(root, file, revision) for file in ("flake.nix", "flake.lock"))
    ):
        if not _FETCHING.search(message) and folder not in message:
            continue
        if not Path(folder).exists():
            fault = "which is not there"
            fix = f"If it has moved, write its new place in `inputs.{name}.url` in {root / 'flake.nix'}."
        elif commit and not git_files.has_commit(Path(folder), commit):
            fault = f"at commit {commit[:12]}, which Git does not find there"
            fix = "Fetch that commit, or run `nix flake update` to take the one that is there now."
        else:
            continue
        if revision:
            raise BuildError(
                f"At {revision[:12]} this flake took `{name}` from {folder}, {fault}. "
                "Put a clone that has that commit, or a link to one, in that place."
            )
        raise BuildError(f"This flake takes `{name}` from {folder}, {fault}. {fix}")

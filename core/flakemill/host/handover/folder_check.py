"""Checking a folder that left the store against its manifest. This needs no Nix."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from flakemill._files import sha256_of
from flakemill.errors import BuildError, FlakemillError
from flakemill.results import manifest
from flakemill.results.checked import followed

# What Git and the Hub's client add to a dataset on its way.
_TRANSPORT = (".git/", ".gitattributes/", ".cache/huggingface/")


class Findings(NamedTuple):
    changed: list[str]
    missing: list[str]
    extra: list[str]


def files_in(folder: Path) -> dict[str, Path]:
    """All but folders, by relative name, in order. A link stands for what it leads to."""

    def walk(parent: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
        for entry in parent.iterdir():
            path = followed(entry)
            if path.is_dir() and (real := path.resolve()) not in above:
                yield from walk(path, f"{prefix}{entry.name}/", above | {real})
            else:
                yield prefix + entry.name, path

    return dict(sorted(walk(folder, "", frozenset([folder.resolve()]))))


def _compare(folder: Path, *, read: bool) -> Findings:
    listed = manifest.listed_files(manifest.read_manifest(folder))
    present = files_in(folder)
    del present[manifest.NAME]

    def differs(name: str) -> bool:
        path, entry = present[name], listed[name]
        if not path.is_file() or path.stat().st_size != entry["size"]:
            return True
        return read and sha256_of(path) != entry["sha256"]

    both = sorted(listed.keys() & present.keys())
    with ThreadPoolExecutor() as pool:
        changed = [name for name, differing in zip(both, pool.map(differs, both), strict=True) if differing]
    return Findings(changed, sorted(listed.keys() - present.keys()), sorted(present.keys() - listed.keys()))


def check(folder: Path) -> Findings:
    found = _compare(folder, read=True)
    return found._replace(extra=[name for name in found.extra if not f"{name}/".startswith(_TRANSPORT)])


def require_replaceable(target: Path, *, read: bool = True) -> None:
    """Only an empty folder, or an earlier copy that nobody has changed, may be replaced.

    Without `read` it goes by names and sizes, which is quick enough to ask before a build.
    """
    if not os.path.lexists(target):
        return
    at_stake = "something other than an unchanged result"
    if target.is_dir() and not target.is_symlink():
        if target.resolve() == Path.cwd():
            raise BuildError(f"{target} is the current folder, which cannot be replaced. Name a new one.")
        if not any(target.iterdir()):
            return
        try:
            found = _compare(target, read=read)
        except FlakemillError:
            pass
        else:
            if not (own := found.changed + found.extra):
                return
            at_stake += f" ({own[0]})"
    raise BuildError(
        f"{target} holds {at_stake}, which would be lost. Name a new folder, or remove this one."
    )

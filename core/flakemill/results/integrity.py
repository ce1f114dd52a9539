"""The files in a folder, and how they compare with its manifest. This needs no Nix."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from flakemill._files import sha256_of
from flakemill.results.checked import followed
from flakemill.results.manifest import NAME, Manifest

# What Git and the Hub's client add to a dataset on its way.
_TRANSPORT = (".git/", ".gitattributes/", ".cache/huggingface/")


class Mismatches(NamedTuple):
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


def compare_with_manifest(folder: Path, *, read: bool) -> Mismatches:
    """Without `read` it goes by names and sizes."""
    listed = Manifest.read(folder).listed_files
    present = files_in(folder)
    del present[NAME]

    def differs(name: str) -> bool:
        path, entry = present[name], listed[name]
        if not path.is_file() or path.stat().st_size != entry.size:
            return True
        return read and sha256_of(path) != entry.sha256

    both = sorted(listed.keys() & present.keys())
    with ThreadPoolExecutor() as pool:
        changed = [name for name, differing in zip(both, pool.map(differs, both), strict=True) if differing]
    return Mismatches(changed, sorted(listed.keys() - present.keys()), sorted(present.keys() - listed.keys()))


def check(folder: Path) -> Mismatches:
    found = compare_with_manifest(folder, read=True)
    return found._replace(extra=[name for name in found.extra if not f"{name}/".startswith(_TRANSPORT)])

"""Which projects use what in a cache, and deleting what one of them no longer needs."""

import hashlib
import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import zstandard

from flakemill.host.cluster import needs
from flakemill.host.cluster.cache import Cache, hash_of, references_first
from flakemill.host.project.plan import Plan

_USERS = "projects"
_LONGEST_UPLOAD = timedelta(days=1)


def _folder(root: Path, cache: Cache) -> str:
    return f"{_USERS}/{cache.keys.name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}"


def note_use(root: Path, cache: Cache, paths: Iterable[str]) -> str:
    """In a file of its own, so that builds at the same time need no lock."""
    text = "\n".join(sorted(paths)).encode()
    name = f"{_folder(root, cache)}/{hashlib.sha256(text).hexdigest()[:16]}.zst"
    cache.folder.write(name, [zstandard.compress(text)])
    return name


def _noted(cache: Cache, files: Iterable[str]) -> set[str]:
    texts = filter(None, cache.map(cache.folder.read, files))
    return {path for text in texts for path in zstandard.decompress(text).decode().split()}


def collect(root: Path, plan: Plan, location: str, *, dry_run: bool) -> tuple[list[str], int]:
    """`plan` covers the whole flake. Returns the paths that go, and the bytes that it frees."""
    cache = Cache(location, any_signer=True)  # others' entries are only followed
    cache.require_present()
    notes = cache.folder.sizes(_USERS).keys()
    own = {name for name in notes if name.startswith(f"{_folder(root, cache)}/")}
    results = [path for task in plan.tasks().values() for path in task.outputs]
    needed = needs.trace(plan, results, lambda _: set()).lacking
    made = _noted(cache, own)
    kept = cache.closure(needed | _noted(cache, notes - own))
    spare = {path: entry for path, entry in cache.closure(made).items() if path not in kept}
    archives, hashes = cache.folder.sizes("nar"), {*map(hash_of, made)}
    in_use = {entry.archive for entry in [*kept.values(), *spare.values()]}
    # Uploads that were cut short, and archives that proved damaged.
    strays = (name for name in archives.keys() - in_use if name[4:36] in hashes or name.endswith(".partial"))
    doomed = [name for name in strays if cache.folder.modified(name) < datetime.now(UTC) - _LONGEST_UPLOAD]
    doomed += [entry.archive for entry in spare.values()]
    if not dry_run:
        for path in reversed(references_first(spare)):
            cache.folder.remove(f"{hash_of(path)}.narinfo")
        cache.map(cache.folder.remove, doomed)
        cache.map(cache.folder.remove, own - {note_use(root, cache, needed)})
    return sorted(spare), sum(archives.get(name, 0) for name in doomed)

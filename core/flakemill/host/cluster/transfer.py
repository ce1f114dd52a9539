"""Copying store paths between a store and a cache."""

from collections.abc import Iterable, Set

from flakemill._files import sha256_of
from flakemill.host import nix
from flakemill.host.cluster.cache import Cache, Entry, references_first
from flakemill.host.nix.serve import Store
from flakemill.results.manifest import NAME


def fetch(paths: Iterable[str], cache: Cache, store: Store) -> None:
    """With all that they refer to."""
    entries: dict[str, Entry] = {}
    waiting = set(paths)
    while waiting := waiting - entries.keys() - store.infos(waiting).keys():
        found = cache.map(cache.required, waiting)
        entries |= {entry.path: entry for entry in found}
        waiting = {path for entry in found for path in entry.references}
    for path in references_first(entries):
        archive = cache.checked(entries[path])
        try:
            store.add(entries[path], archive)
        except BrokenPipeError:
            for _ in archive:  # which tells whether Nix stopped because it is damaged
                pass
            raise


def upload(paths: Iterable[str], store: Store, cache: Cache, but: Set[str] = frozenset()) -> None:
    """Those that the cache lacks, with all that they refer to."""
    closure = list(store.closure(paths) - but)
    entries = cache.map(cache.entry, closure)
    infos = store.infos(path for path, entry in zip(closure, entries, strict=True) if not entry)
    for path in references_first(infos):
        manifest = nix.real_path(path) / NAME
        is_result = manifest.is_file() and not manifest.is_symlink()
        cache.put(infos[path], store.dump(infos[path]), sha256_of(manifest) if is_result else None)

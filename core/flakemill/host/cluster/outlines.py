"""Results without their data. An outline has a result's store path, and only its manifest and its ledger.

Gathering links to the shards and reads just those two files, so on outlines it makes the very same bytes.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from flakemill.builder.gather import plan_gathering
from flakemill.errors import FlakemillError
from flakemill.host.cluster.cache import STORE, Cache, Entry, references_first
from flakemill.host.nix.serve import PathInfo, Reader, Store, encoded
from flakemill.results.history import Summary
from flakemill.results.manifest import NAME, Manifest

_LINKERS = ("flakemill.builder.gather", "join.link_shards")
_SMALL_BLOCK = 1 << 18


def _files_in(archive: Reader, name: str = "") -> Iterator[tuple[str, int]]:
    """Each file's name and size, in order. The caller reads its content before it asks for the next."""
    kind = [archive.text() for _ in range(3)][-1]
    if kind == "directory":
        while archive.text() == "entry":
            inner = [archive.text() for _ in range(4)][2]
            yield from _files_in(archive, f"{name}/{inner}".removeprefix("/"))
            archive.text()
        return
    if archive.text() == "executable":
        archive.text(), archive.text()
    size = archive.number()  # a link's target passes for its content
    yield name, size
    b"".join(archive.chunks(-size % 8)), archive.text()


def _file(cache: Cache, entry: Entry, wanted: str, sha256: str | None) -> bytes:
    """Names that start with a dot come first in an archive, so little of it is read."""
    with cache.opened(entry, block=_SMALL_BLOCK) as archive:
        archive.text()
        for name, size in _files_in(archive):
            if name == wanted:
                content = b"".join(archive.chunks(size))
                if sha256 == hashlib.sha256(content).hexdigest():
                    return content
                break
            for _ in archive.chunks(size):
                pass
    raise cache.damaged(entry)


def whole_manifest(cache: Cache, path: str) -> Manifest | None:
    """With every step before it. None if the path is no step's result, or flakemill did not put it there."""
    if not (entry := cache.required(path)).manifest_hash:
        return None
    manifest = msgspec.json.decode(_file(cache, entry, NAME, entry.manifest_hash), type=Manifest)
    upstream = dict(manifest.upstream)
    for earlier in cache.closure(STORE + name for name in manifest.earlier).values():
        archive = b"".join(cache.checked(earlier))
        upstream |= msgspec.json.decode(_only_file(archive), type=Summary).upstream
    return msgspec.structs.replace(manifest, upstream=dict(sorted(upstream.items())), earlier=[])


def _only_file(archive: bytes) -> bytes:
    start = len(encoded("nix-archive-1", "(", "type", "regular", "contents", 0))
    return archive[start : start + int.from_bytes(archive[start - 8 : start], "little")]


def read(cache: Cache, results: Iterable[str], builder: Mapping[str, Any]) -> dict[str, dict[str, bytes]]:
    """The files of the outlines that can stand in for `results`, given the attributes of what takes them."""
    if builder.get("call", builder.get("module")) not in _LINKERS:
        return {}
    entries = [entry for entry in cache.map(cache.required, results) if entry.manifest_hash]
    texts = cache.map(lambda entry: _file(cache, entry, NAME, entry.manifest_hash), entries)
    outlines = {entry.path: {NAME: text} for entry, text in zip(entries, texts, strict=True)}
    manifests = {path: msgspec.json.decode(files[NAME], type=Manifest) for path, files in outlines.items()}
    paths = {shard: builder["shards"][shard] for shard in builder.get("order", ())}
    shards = {shard: manifests[path] for shard, path in paths.items() if path in manifests}

    def add_ledger(path: str) -> None:
        for name, file in manifests[path].ledger.items():
            outlines[path][name] = _file(cache, cache.required(path), name, file.sha256)

    cache.map(add_ledger, manifests.keys() & paths.values())
    # The builder does read the data that an earlier release made, and that whose types it has to widen.
    whole = {path for path, manifest in manifests.items() if manifest.tables is None}
    with suppress(FlakemillError):  # which the builder will tell
        whole.update(
            paths[name.split("/")[1]] for name in (plan_gathering(shards).narrower if shards else ())
        )
    return {path: files for path, files in outlines.items() if path not in whole}


def add(
    outlines: Mapping[str, Mapping[str, bytes]], entries: Mapping[str, Entry], store: Store, added: set[str]
) -> None:
    """Give the store a stand-in for each of `entries` that it lacks: an outline, or else an empty file.

    Nix finds a result's references among those of its inputs, so it has to know them all.
    """
    added |= entries.keys() - store.infos(entries).keys()
    for path in filter(added.__contains__, references_first(entries)):
        node = _folder(outlines[path]) if path in outlines else _regular(b"")
        archive = encoded("nix-archive-1") + node
        digest = f"sha256:{hashlib.sha256(archive).hexdigest()}"
        references = entries[path].references
        store.add(
            PathInfo(path=path, references=references, nar_hash=digest, nar_size=len(archive)), [archive]
        )


def _regular(content: bytes) -> bytes:
    return encoded("(", "type", "regular", "contents", content, ")")


def _folder(files: Mapping[str, bytes]) -> bytes:
    entries = (encoded("entry", "(", "name", name, "node") + _regular(files[name]) for name in sorted(files))
    return (
        encoded("(", "type", "directory") + b"".join(entry + encoded(")") for entry in entries) + encoded(")")
    )

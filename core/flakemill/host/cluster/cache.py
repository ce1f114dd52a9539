"""A Nix binary cache: a signed `.narinfo` for each store path, which names its compressed archive.

That file is written last, and after those of all the path's references, so whatever has one is whole. It has
two lines that Nix ignores, with a signature for the manifest alone, which can then be read without the rest.
"""

import hashlib
import lzma
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from graphlib import TopologicalSorter
from itertools import chain
from pathlib import PurePath
from typing import IO, Any, TypeVar

import zstandard

from flakemill.builder.narhash import sri
from flakemill.errors import BuildError, FetchError
from flakemill.host.cluster.keys import Keys, own, secret_file
from flakemill.host.cluster.shared_folder import SharedFolder
from flakemill.host.nix.serve import PathInfo, Reader

T = TypeVar("T")
R = TypeVar("R")

STORE = "/nix/store/"
DESCRIPTION = "nix-cache-info"
_THREADS = 32
_UNPACKERS: dict[str, Callable[[Any], Any]] = {"zstd": zstandard.open, "xz": lzma.open, "none": nullcontext}


class Entry(PathInfo, kw_only=True):
    archive: str
    compression: str
    manifest_hash: str | None


def hash_of(path: str) -> str:
    return path.removeprefix(STORE)[:32]


def references_first(infos: Mapping[str, PathInfo]) -> list[str]:
    graph = {
        path: [it for it in info.references if it in infos and it != path] for path, info in infos.items()
    }
    return list(TopologicalSorter(graph).static_order())


def _fingerprint(info: PathInfo) -> str:
    return f"1;{info.path};{info.nar_hash};{info.nar_size};{','.join(sorted(info.references))}"


class Cache:
    """It remembers the entries that it has seen, so make one for each piece of work."""

    def __init__(self, location: str, keys: Keys | None = None, *, any_signer: bool = False) -> None:
        self.folder, self.keys, self._any_signer = SharedFolder(location), keys or own(), any_signer
        self._seen: dict[str, Entry] = {}

    def create(self) -> None:
        if self.folder.read(DESCRIPTION) is None:
            self.folder.write(DESCRIPTION, [f"StoreDir: {STORE.rstrip('/')}\n".encode()])

    def require_present(self) -> None:
        if self.folder.read(DESCRIPTION) is None:
            raise FetchError(
                f"This machine finds no cache at {self.folder}. Name one that all of them share."
            )

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """For small reads, which mostly wait. Each thread takes a share, so that memory stays low."""
        listed = list(items)
        if len(listed) < _THREADS // 8:
            return list(map(function, listed))
        size = -(-len(listed) // _THREADS)
        shares = (listed[start : start + size] for start in range(0, len(listed), size))
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(chain.from_iterable(pool.map(lambda share: list(map(function, share)), shares)))

    def entry(self, path: str) -> Entry | None:
        """None also for one that is damaged or altered, which is then built again."""
        if path not in self._seen and (found := self._read_entry(path)):
            self._seen[path] = found
        return self._seen.get(path)

    def _read_entry(self, path: str) -> Entry | None:
        lines = defaultdict(list)
        text = (self.folder.read(f"{hash_of(path)}.narinfo") or b"").decode("latin-1")
        for key, value in re.findall(r"(?m)^(\w+): (.*)\n", text):
            lines[key].append(value)
        one = defaultdict(str, {key: values[0] for key, values in lines.items()})
        if not (one["NarSize"].isdecimal() and one["Compression"] in _UNPACKERS):
            return None
        is_vouched = self.keys.accept(f"manifest;{path};{one['ManifestHash']}", lines["ManifestSig"])
        entry = Entry(
            path=path,
            references=[STORE + name for name in one["References"].split()],
            nar_hash=one["NarHash"],
            nar_size=int(one["NarSize"]),
            content_address=one["CA"],
            signatures=lines["Sig"],
            archive=f"nar/{PurePath(one['URL']).name}",
            compression=one["Compression"],
            manifest_hash=one["ManifestHash"] if is_vouched else None,
        )
        if self._any_signer or self.keys.accept(_fingerprint(entry), entry.signatures):
            return entry
        signers = [signature.partition(":")[0] for signature in entry.signatures]
        if signers and self.keys.trusted.keys().isdisjoint(signers):  # somebody's work, not to be overwritten
            raise BuildError(
                f"{self.folder} holds {path}, signed by {signers[0]}, a key that you do not trust. To use "
                "that user's results, put `extra-trusted-public-keys = KEY` in your nix.conf, where KEY is "
                f"what their {secret_file().name}.pub holds. Or name another cache."
            )
        return None

    def closure(self, paths: Iterable[str]) -> dict[str, Entry]:
        """The entries that there are for these and for all that they refer to."""
        found: dict[str, Entry] = {}
        asked: set[str] = set()
        waiting = set(paths)
        while waiting := waiting - asked:
            asked |= waiting
            entries = list(filter(None, self.map(self.entry, waiting)))
            found |= {entry.path: entry for entry in entries}
            waiting = {path for entry in entries for path in entry.references}
        return found

    def whole(self, paths: set[str]) -> set[str]:
        """Those that are there with all that they refer to."""
        entries, complete = self.closure(paths), set()
        for path in references_first(entries):
            if all(other in complete or other == path for other in entries[path].references):
                complete.add(path)
        return paths & complete

    def required(self, path: str) -> Entry:
        if entry := self.entry(path):
            return entry
        raise FetchError(f"{path} is no longer in {self.folder}. Run the command again, to build it anew.")

    def put(self, info: PathInfo, archive: Iterable[bytes], manifest_hash: str | None) -> None:
        name = f"nar/{hash_of(info.path)}-{secrets.token_hex(6)}.nar.zst"
        self.folder.write(name, _compressed(archive))
        lines = {
            "StorePath": info.path,
            "URL": name,
            "Compression": "zstd",
            "NarHash": info.nar_hash,
            "NarSize": info.nar_size,
            "References": " ".join(path.removeprefix(STORE) for path in info.references),
            "Sig": self.keys.sign(_fingerprint(info)),
        }
        if info.content_address:
            lines["CA"] = info.content_address
        if manifest_hash:
            lines["ManifestHash"] = manifest_hash
            lines["ManifestSig"] = self.keys.sign(f"manifest;{info.path};{manifest_hash}")
        # A worker that was taken for lost may have been quicker, and others may build on that.
        if self.entry(info.path):
            self.folder.remove(name)
            return
        text = "".join(f"{key}: {value}\n" for key, value in lines.items())
        self.folder.write(f"{hash_of(info.path)}.narinfo", [text.encode()])

    @contextmanager
    def opened(self, entry: Entry, **options: int) -> Iterator[Reader]:
        """The path's archive. Whoever reads it checks it."""
        file: IO[bytes] | None = self.folder.open(entry.archive, **options)
        if file is None:
            raise self.damaged(entry)
        try:
            with file, _UNPACKERS[entry.compression](file) as stream:
                yield Reader(stream)
        except (zstandard.ZstdError, lzma.LZMAError, EOFError):
            raise self.damaged(entry) from None

    def checked(self, entry: Entry) -> Iterator[bytes]:
        """The archive in pieces, of which the last comes only if all are as signed."""
        digest, held = hashlib.sha256(), b""
        with self.opened(entry) as archive:
            for chunk in archive.chunks(entry.nar_size):
                yield held
                digest.update(held := chunk)
        if sri(digest.hexdigest()) != sri(entry.nar_hash):
            raise self.damaged(entry)
        yield held

    def damaged(self, entry: Entry) -> FetchError:
        """Forget it, so that the next build makes it again."""
        self.folder.remove(f"{hash_of(entry.path)}.narinfo")
        return DamagedError(
            f"{self.folder} held a damaged or altered {entry.path}. Run the command again, to build it anew."
        )


class DamagedError(FetchError):
    """An archive is not what was signed."""


def _compressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    yield from map(compressor.compress, chunks)
    yield compressor.flush()

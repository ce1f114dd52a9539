"""A worker's own process, with a private store on the node's disk that it empties after each order."""

import os
import pickle
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from flakemill._files import cache_folder
from flakemill.errors import BuildError, FlakemillError
from flakemill.host.cluster.cache import STORE, Cache, DamagedError
from flakemill.host.cluster.keys import Keys
from flakemill.host.cluster.worker import Outcome, send
from flakemill.host.nix import installation, orphans, store_paths

# Build users are shared with the ordinary store, where one build would end another's processes.
_NIX_CONFIG = """
build-users-group =
sandbox = true
sandbox-fallback = false
builders =
substituters =
max-jobs = 1
gc-reserved-space = 0
fsync-metadata = false
"""


class ScriptError(BuildError):
    """A step's own failure, which another try would only repeat."""


class Workshop:
    """It takes the first folder that no worker holds, where an earlier one may have left the toolchain."""

    cache: Cache

    def __init__(self, scratch: str, cores: str) -> None:
        place = Path(os.path.expandvars(scratch) or tempfile.gettempdir()).expanduser()
        if "$" in str(place) or not place.is_absolute():
            raise BuildError(f"`scratch` is {place} here. Name an absolute folder on the node's own disk.")
        home = place.resolve() / f"flakemill-{os.geteuid()}"
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.lstat().st_uid != os.geteuid():
            raise BuildError(f"{home} is another user's. Remove it, or name another `scratch` folder.")
        for number in count():
            with suppress(Timeout):
                self._lock = FileLock(home / f"{number}.lock").acquire(timeout=0)
                break
        self.folder, self._in_use = home / str(number), home / f"{number}.in-use"
        self._temporary, self.stand_ins = self.folder / "temporary", set[str]()  # see outlines.py
        if not shutil.which("nix") and (profile := installation.profile_with_nix()):
            os.environ["PATH"] += os.pathsep + profile
        # The user's token stays in reach, and downloads stay off the shared home folder.
        os.environ.setdefault("HF_HOME", str(cache_folder().with_name("huggingface")))
        os.environ.update(
            dict.fromkeys(("XDG_CACHE_HOME", "HF_XET_CACHE", "TMPDIR"), str(self._temporary)),
            NIX_REMOTE=str(self.folder / "store"),
            NIX_CONFIG=f"{os.environ.get('NIX_CONFIG', '')}{_NIX_CONFIG}cores = {cores}",
        )
        tempfile.tempdir = None

    def run(
        self,
        cache: str,
        keys: Keys,
        function: Callable[..., Any],
        argument: object,
        keep: Sequence[str] | None,
    ) -> Any:
        """`function(argument, self)`. Afterwards the store is to `keep` those paths, or else what it had."""
        self.stand_ins = set()
        if self._in_use.exists():  # by an order that was cut short, whose stand-ins must never pass for data
            self._tidy(frozenset(self._in_use.read_text().split()))
        self._temporary.mkdir(parents=True, exist_ok=True)
        self.cache, before = Cache(cache, keys), self._held()
        self._in_use.write_text("\n".join(before))
        try:
            return function(argument, self)
        finally:
            self._tidy(before if keep is None else frozenset(keep) - self.stand_ins)

    def _held(self) -> frozenset[str]:
        return frozenset(STORE + path.name for path in (self.folder / f"store{STORE}").glob("[!.]*"))

    def _tidy(self, keep: frozenset[str]) -> None:
        try:
            held = self._held()
            kept = _closure(held & keep)
            store_paths.delete_unchecked(held - kept if kept.isdisjoint(self.stand_ins) else held)
            _remove(self._temporary)
        except (FlakemillError, OSError):  # as on a full disk
            _remove(self.folder)
        self._in_use.unlink()


@lru_cache(8)
def _closure(paths: frozenset[str]) -> frozenset[str]:
    return frozenset(store_paths.query("requisites", paths))


def _remove(folder: Path) -> None:
    for inner, _, _ in os.walk(folder):
        Path(inner).chmod(0o700)  # a store's folders are read-only
    if folder.exists():
        shutil.rmtree(folder)


def main() -> None:
    if end_with_parent := orphans.ending_with_us():
        end_with_parent()
    orders, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    workshop = None
    while orders.peek():
        packed = pickle.load(orders)
        try:
            workshop = workshop or Workshop(*sys.argv[1:])
            answer = Outcome(workshop.run(*pickle.loads(zlib.decompress(packed)))), False
        except (FlakemillError, OSError) as error:
            answer = Outcome(error=str(error)), not isinstance(error, ScriptError | DamagedError)
        send(answer, answers)

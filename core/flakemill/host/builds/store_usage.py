"""What a project has in the store: all that its builds made, and one root for what the last ones used."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from flakemill._files import cache_folder, write_json
from flakemill.host import nix, output
from flakemill.host.builds.last_build import project_state
from flakemill.host.nix import derivations
from flakemill.host.project.plan import Node, Plan
from flakemill.host.toolchain.locked import Downloads, files_of

_NOTE = "holdings.json"
# What paths are listed under when they belong to no dataset.
TOOLCHAIN, DOWNLOADS, FLAKE = "toolchain", "toolchain downloads", "copies of the flake"


class LastUse(msgspec.Struct):
    derivation: str = ""  # with the verdict of its checks
    paths: list[str] = []  # that building it takes and gives
    earlier: list[str] = []  # those of the builds before, until it is built


def _version(node: Node) -> str:
    return node.work.derivation + (node.verdict or "")


class StoreUsage(msgspec.Struct):
    made: dict[str, str] = {}  # each path's owner, or one of the names above
    last: dict[str, LastUse] = {}  # by owner
    packages: list[str] = []  # the toolchain's files in the user's cache, by hash

    def add(self, plan: Plan) -> None:
        for wanted in plan.toolchain_downloads():
            self._add_toolchain(wanted)
        own = {
            owner: [task.derivation for task in (*node.work.tasks, *node.checks, node.origin) if task]
            for owner, node in plan.nodes.items()
        }
        steps = {derivation for each in own.values() for derivation in each}
        for owner, node in plan.nodes.items():
            entry = self.last.get(owner, LastUse())
            if entry.derivation != _version(node):
                paths = self._walk(owner, own[owner], steps)
                paths.update(
                    built["path"] for it in plan.toolchain_downloads([node]) for built in it["built"]
                )
                if node.frozen:  # its copy has the same bytes as what the step made
                    paths -= {node.thawed.path, *node.thawed.parts.values()}
                earlier = {*entry.paths, *entry.earlier}
                self.last[owner] = LastUse(_version(node), sorted(paths), sorted(earlier))
        unbuilt = nix.missing(self.in_use())
        for owner, node in plan.nodes.items():
            if node.path not in unbuilt:
                self.last[owner].earlier = []
        if plan.flake:
            self.made[plan.flake] = FLAKE

    def _add_toolchain(self, wanted: Downloads) -> None:
        for built in wanted["built"]:
            self.made |= dict.fromkeys((built["path"], built["derivation"]), TOOLCHAIN)
            self.made |= dict.fromkeys(built["needs"], DOWNLOADS)
        hashes = {package["sha256"] for package in wanted["conda"]["packages"] + files_of(wanted)}
        self.packages = sorted(hashes.union(self.packages))

    def _walk(self, owner: str, own: list[str], steps: set[str]) -> set[str]:
        """What building `own` takes and gives, short of other steps and of how nixpkgs builds a package."""
        paths: set[str] = set()
        seen = set(own)
        waiting = [(path, owner) for path in own]
        while waiting:
            path, label = waiting.pop()
            found = derivations.read(path)
            paths.update(found.outputs)
            if found.is_package:
                continue
            paths.update(found.sources)
            for each in (path, *found.outputs, *found.sources):
                self.made.setdefault(each, label)
            for other in found.derivations:
                if other not in seen and other not in steps:
                    seen.add(other)
                    waiting.append((other, label if derivations.read(other).is_recipe else TOOLCHAIN))
        return {path for path in paths if self.made.get(path) != DOWNLOADS}

    def in_use(self) -> set[str]:
        return {path for entry in self.last.values() for path in entry.paths + entry.earlier}


def folder(root: Path) -> Path:
    """Where a project's use of the present store is noted."""
    store = os.fsencode(nix.real_path("/").resolve())
    return project_state(root) / f"store-{hashlib.sha256(store).hexdigest()[:12]}"


@contextmanager
def opened(root: Path) -> Iterator[StoreUsage]:
    folder(root).mkdir(parents=True, exist_ok=True)
    with FileLock(folder(root) / "lock"):
        with suppress(FileExistsError):
            (folder(root) / "project").symlink_to(root / "flake.nix")
        usage = StoreUsage()
        with suppress(FileNotFoundError, msgspec.MsgspecError):  # what is lost is only never deleted
            usage = msgspec.json.decode((folder(root) / _NOTE).read_bytes(), type=StoreUsage)
        yield usage


def abandoned_roots() -> list[Path]:
    """The roots of projects that have been moved or deleted."""
    notes = (cache_folder() / "projects").glob("*/store-*")
    gone = [
        note for note in notes if (note / "project").is_symlink() and not os.access(note / "project", os.F_OK)
    ]
    return [link for note in gone for link in (note / "last-build", note / "setup") if link.is_symlink()]


def save(root: Path, usage: StoreUsage) -> None:
    for link in abandoned_roots():
        link.unlink(missing_ok=True)
    in_use = usage.in_use()
    nix.keep(folder(root) / "last-build", in_use - nix.missing(in_use))
    write_json(folder(root) / _NOTE, msgspec.to_builtins(usage))


def remember(root: Path, plan: Plan, *, has_built: bool) -> None:
    """Note what a build made, even one that failed, and keep it from the garbage collector."""
    try:
        with opened(root) as usage:
            if has_built or not _knows(usage, plan) or not (folder(root) / "last-build").is_symlink():
                usage.add(plan)
                save(root, usage)
    except (OSError, nix.NixError) as error:
        output.warning(f"Nix's garbage collector may delete this build's intermediate results: {error}")


def _knows(usage: StoreUsage, plan: Plan) -> bool:
    return (not plan.flake or plan.flake in usage.made) and all(
        usage.last.get(owner, LastUse()).derivation == _version(node) for owner, node in plan.nodes.items()
    )

"""What a project has in the store: all that its builds made, and one root for what the last ones used."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from flakemill._files import cache_folder, write_json
from flakemill.host import nix, output
from flakemill.host.builds.last_build import project_state
from flakemill.host.nix import derivations
from flakemill.host.project.plan import Plan, step_of
from flakemill.host.toolchain.locked import Downloads

# What paths are listed under when they belong to no dataset.
TOOLCHAIN, DOWNLOADS, FLAKE = "toolchain", "toolchain downloads", "copies of the flake"


@dataclass
class Holdings:
    made: dict[str, str] = field(default_factory=dict)  # each path's owner, or one of the names above
    # By owner: its `derivation`, the `paths` that this takes and, until it is built, the `earlier` ones.
    last: dict[str, dict[str, Any]] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)  # the toolchain's files in the user's cache, by hash

    def add(self, plan: Plan) -> None:
        nodes = plan["nodes"]
        own = {
            owner: [
                each["derivation"]
                for each in (node, node.get("origin"), *(node["shards"] or {}).values())
                if each
            ]
            for owner, node in nodes.items()
        }
        steps = {derivation for each in own.values() for derivation in each}
        unbuilt = nix.missing(node["path"] for node in nodes.values())
        for wanted in toolchains(plan):
            self._add_toolchain(wanted)
        for owner, node in nodes.items():
            entry = self.last.get(owner, {"derivation": None, "paths": [], "earlier": []})
            if entry["derivation"] != node["derivation"]:
                earlier = sorted({*entry["paths"], *entry["earlier"]})
                layers = node["toolchainDownloads"]["built"] if node["toolchainDownloads"] else []
                paths = sorted(self._walk(owner, own[owner], steps) | {built["path"] for built in layers})
                if node.get("frozen"):  # its copy has the same bytes as what the step made
                    made = {
                        each["path"] for each in (step_of(node), *(step_of(node)["shards"] or {}).values())
                    }
                    paths = [path for path in paths if path not in made]
                entry = {"derivation": node["derivation"], "paths": paths, "earlier": earlier}
            self.last[owner] = entry if node["path"] in unbuilt else entry | {"earlier": []}
        if copy := plan.get("flake"):
            self.made[copy] = FLAKE

    def _add_toolchain(self, wanted: Downloads) -> None:
        for built in wanted["built"]:
            self.made |= dict.fromkeys((built["path"], built["derivation"]), TOOLCHAIN)
            self.made |= dict.fromkeys(built["needs"], DOWNLOADS)
        hashes = {package["sha256"] for package in wanted["conda"]["packages"] + wanted["wheels"]}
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
            if not found.is_ours:
                continue
            paths.update(found.sources)
            for each in (path, *found.outputs, *found.sources):
                self.made.setdefault(each, label)
            for other in found.derivations:
                if other not in seen and other not in steps:
                    seen.add(other)
                    waiting.append(
                        (other, TOOLCHAIN if nix.name_of(other).startswith("flakemill-") else label)
                    )
        return {path for path in paths if self.made.get(path) != DOWNLOADS}

    def in_use(self) -> set[str]:
        return {path for entry in self.last.values() for path in entry["paths"] + entry["earlier"]}


def toolchains(plan: Plan) -> list[Downloads]:
    """The plan's locked toolchains, one for each list of Python packages."""
    every = (node["toolchainDownloads"] for node in plan["nodes"].values())
    return list({tuple(it["path"] for it in each["built"]): each for each in every if each}.values())


def folder(root: Path) -> Path:
    """Where a project's holdings in the store in use are noted."""
    store = os.fsencode(nix.real_path("/").resolve())
    return project_state(root) / f"store-{hashlib.sha256(store).hexdigest()[:12]}"


@contextmanager
def opened(root: Path) -> Iterator[Holdings]:
    folder(root).mkdir(parents=True, exist_ok=True)
    with FileLock(folder(root) / "lock"):
        with suppress(FileExistsError):
            (folder(root) / "project").symlink_to(root / "flake.nix")
        holdings = Holdings()
        with suppress(FileNotFoundError, ValueError, TypeError):  # what is lost is only never deleted
            holdings = Holdings(**json.loads((folder(root) / "holdings.json").read_bytes()))
        yield holdings


def abandoned_roots() -> list[Path]:
    """The roots of projects that have been moved or deleted."""
    notes = (cache_folder() / "projects").glob("*/store-*")
    gone = [
        note for note in notes if (note / "project").is_symlink() and not os.access(note / "project", os.F_OK)
    ]
    return [link for note in gone for link in (note / "last-build", note / "setup") if link.is_symlink()]


def save(root: Path, holdings: Holdings) -> None:
    for link in abandoned_roots():
        link.unlink(missing_ok=True)
    in_use = holdings.in_use()
    nix.keep(folder(root) / "last-build", in_use - nix.missing(in_use))
    write_json(folder(root) / "holdings.json", vars(holdings))


def remember(root: Path, plan: Plan, *, has_built: bool) -> None:
    """Note what a build made, even one that failed, and keep it from the garbage collector."""
    try:
        with opened(root) as holdings:
            if has_built or not _knows(holdings, plan) or not (folder(root) / "last-build").is_symlink():
                holdings.add(plan)
                save(root, holdings)
    except (OSError, nix.NixError) as error:
        output.warning(f"Nix's garbage collector may delete this build's intermediate results: {error}")


def _knows(holdings: Holdings, plan: Plan) -> bool:
    copy = plan.get("flake")
    return (not copy or copy in holdings.made) and all(
        holdings.last.get(owner, {}).get("derivation") == node["derivation"]
        for owner, node in plan["nodes"].items()
    )

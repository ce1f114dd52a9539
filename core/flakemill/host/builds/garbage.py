"""Finding and deleting what a project made in the store and no longer needs."""

import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from flakemill.host import nix
from flakemill.host.builds import store_usage
from flakemill.host.builds.store_usage import DOWNLOADS, FLAKE, TOOLCHAIN, StoreUsage
from flakemill.host.nix import liveness, store_paths
from flakemill.host.project.plan import Plan
from flakemill.host.toolchain import locked, package_cache

_EARLIER = "other"
_ATTEMPTS = 5


class Share(TypedDict):
    """Bytes that one dataset, or the toolchain, takes."""

    needed: int
    used_elsewhere: int  # the flake no longer needs them, but a link or another project does
    freed: int
    paths: list[str]  # those behind `freed`


def _needed(current: StoreUsage, plan: Plan) -> set[str]:
    """The flake's results with all that is behind them. A toolchain that is built needs no downloads."""
    paths = current.in_use() | {
        path for path, at in current.made.items() if at == FLAKE or path.endswith(".drv")
    }
    layers = [built for wanted in plan.toolchain_downloads() for built in wanted["built"]]
    unbuilt = nix.missing(built["path"] for built in layers)
    paths |= {path for built in layers if built["path"] in unbuilt for path in built["needs"]}
    # This flakemill's own toolchain serves projects that have no root of their own yet.
    return paths | {built["path"] for built in locked.own_downloads("cli.downloads")["built"]}


def _cached_files(known: StoreUsage, current: StoreUsage, plan: Plan) -> list[Path]:
    is_built = not nix.missing(it["path"] for wanted in plan.toolchain_downloads() for it in wanted["built"])
    hashes = [digest for digest in known.packages if is_built or digest not in current.packages]
    return [file for digest in hashes for file in (package_cache.folder() / digest).glob("*")]


def collect(root: Path, plan: Plan, *, dry_run: bool) -> dict[str, Share]:
    """`plan` covers the whole flake. Returns what each owner holds, and what was or would be freed."""
    current = StoreUsage()
    current.add(plan)
    with store_usage.opened(root) as known, locked.exclusively():
        made = known.made | current.made
        needed = _needed(current, plan)
        absent = nix.missing(made.keys() | needed)
        made, needed = {path: made[path] for path in made if path not in absent}, needed - absent
        spare = made.keys() - needed
        released = [store_usage.folder(root) / "setup", *store_usage.abandoned_roots()]
        released += [link for link in locked.roots_folder().glob("*") if str(link.readlink()) in spare]
        dead = liveness.unused(spare, needed, [*released, store_usage.folder(root) / "last-build"])
        files = _cached_files(known, current, plan)
        labels = dict.fromkeys(dead, _EARLIER) | made
        sizes = dict(zip(labels, map(int, store_paths.query("size", labels)), strict=True))
        file_sizes = {file: file.stat().st_size for file in files}
        if not dry_run:
            # What is deleted stays on record until the next run, so an interrupted one can be repeated.
            packages = sorted({*known.packages, *current.packages})
            store_usage.save(root, StoreUsage(made | current.made, current.last, packages))
            for link in released:
                link.unlink(missing_ok=True)
            _delete(dead, needed)
            for file in files:
                shutil.rmtree(file.parent, ignore_errors=True)
    return _shares(labels, sizes, needed, set(dead) if dry_run else nix.missing(dead), file_sizes)


def _delete(dead: list[str], needed: set[str]) -> None:
    """Any process may take a path into use after we have looked. Nix then refuses, and we look again."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(nix.NixError):
            return store_paths.delete(dead)
        dead = liveness.unused(set(dead) - nix.missing(dead), needed, [])
    return store_paths.delete(dead)


def _shares(
    labels: dict[str, str], sizes: dict[str, int], needed: set[str], freed: set[str], files: dict[Path, int]
) -> dict[str, Share]:
    shares: dict[str, Share] = defaultdict(lambda: Share(needed=0, used_elsewhere=0, freed=0, paths=[]))
    for path, size in sizes.items():
        share = shares[labels[path]]
        if path in freed:
            share["freed"] += size
            share["paths"].append(path)
        else:
            share["needed" if path in needed else "used_elsewhere"] += size
    for file, size in files.items():
        shares[DOWNLOADS]["freed"] += size
        shares[DOWNLOADS]["paths"].append(str(file))
    last = (_EARLIER, FLAKE, TOOLCHAIN, DOWNLOADS)
    return {label: shares[label] for label in sorted(shares, key=lambda label: (label in last, label))}

"""From a plan to results in the store: the toolchain, then sources, then the steps."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from flakemill.host import nix, output
from flakemill.host.builds import empty_results, gpu, holdings, last_build
from flakemill.host.nix import installation, stores
from flakemill.host.nix.realise import Job, realise
from flakemill.host.project import flake, unseen_files
from flakemill.host.project.plan import Buildable, Derivations, Node, Plan, step_of
from flakemill.host.sources import mirrors
from flakemill.host.toolchain.locked import ensure_locked

_warn_once = cache(output.warning)


@dataclass(frozen=True)
class Settings:
    """How Nix is to build. None leaves a setting to nix.conf."""

    cores: int | None = None
    max_jobs: str | None = None
    builders: str | None = None
    verbose: bool = False

    def flags(self, plan: Plan) -> list[str]:
        values = {"cores": self.cores, "max-jobs": self.max_jobs, "builders": self.builders}
        given = [("--option", name, str(value)) for name, value in values.items() if value is not None]
        flags = [word for option in given for word in option]
        return flags + (nix.substituter_flags() if plan["toolchain"]["name"] == "locked" else [])


def jobs_of(owner: str, node: Derivations) -> dict[str, Job]:
    """A node's derivations: its shards, what they need first, and the one that makes its result."""
    shards = {
        shard["derivation"]: Job(owner, shard["path"], name) for name, shard in (node["shards"] or {}).items()
    }
    stages = {
        it["derivation"]: Job(owner, it["path"], stage=name) for name, it in node.get("stages", {}).items()
    }
    return stages | shards | {node["derivation"]: Job(owner, node["path"])}


def planned(
    root: Path, names: Sequence[str], toolchain: str | None, mirror: Sequence[str] | None, **options: Any
) -> Plan:
    """A plan that is ready to be built. `options` are those of `flake.plan`."""
    installation.ensure_nix()
    plan = flake.plan(root, names, toolchain, **options)
    mirrors.assign(plan, mirror or [])
    return plan


def provide_inputs(nodes: Sequence[Node], only: Set[str] | None = None) -> None:
    """Fetch on the host what these nodes need, where tokens, proxies and company CAs already work."""
    toolchains = {id(node["toolchainDownloads"]): node["toolchainDownloads"] for node in nodes}
    for downloads in filter(None, toolchains.values()):
        ensure_locked(downloads)
    fetch_missing(
        [each for node in nodes for each in node["downloads"] if only is None or each["name"] in only]
    )


def fetch_missing(downloads: Sequence[dict[str, Any]]) -> None:
    if missing := nix.missing(download["storePath"] for download in downloads):
        from flakemill.host.sources.downloads import add_to_store  # slow to import

        add_to_store([each for each in downloads if each["storePath"] in missing])


def build(root: Path, plan: Plan, settings: Settings) -> None:
    """Build the plan's targets, and note that for `why`."""
    built = make(root, plan, [plan["nodes"][owner] for owner in plan["targets"]], settings)
    empty_results.warn(plan, [*plan["targets"], *built])
    last_build.remember(root, plan, settings.cores)


def make(root: Path, plan: Plan, wanted: Sequence[Buildable], settings: Settings) -> list[str]:
    """Build some of the plan's derivations. Returns the owners whose results that took."""
    copy = plan["flake"] if "flake" in plan else flake.metadata(root).get("path")
    for warning in unseen_files.check(root, plan["nodes"], nix.real_path(copy) if copy else None):
        _warn_once(warning)
    is_missing = bool(nix.missing(each["path"] for each in wanted))
    try:
        return _realise(plan, [each["derivation"] for each in wanted], settings) if is_missing else []
    finally:
        holdings.remember(root, plan, has_built=is_missing)


def _realise(plan: Plan, derivations: list[str], settings: Settings) -> list[str]:
    nodes = plan["nodes"]
    stores.warn_of_ignored_builders(settings.builders)
    stores.take_from_caches(derivations, verbose=settings.verbose)
    waiting = stores.unbuilt(*derivations)
    unbuilt = set(map(nix.name_of, waiting))
    flags = settings.flags(plan) + gpu.build_flags(plan, unbuilt, settings.builders)
    jobs = {drv: job for owner, node in nodes.items() for drv, job in jobs_of(owner, step_of(node)).items()}
    done = {drv for drv in jobs if nix.name_of(drv) not in unbuilt}
    built = [owner for owner, node in nodes.items() if nix.name_of(node["derivation"]) in unbuilt]
    # What a binary cache holds needs neither its source nor a toolchain.
    if unbuilt:
        busy = {*built, *(job.owner for drv, job in jobs.items() if drv not in done)} or {*plan["targets"]}
        needed = [node for owner, node in nodes.items() if owner in busy or not node["step"]]
        provide_inputs(needed, only=unbuilt)
    # Nix runs one job at a time unless told otherwise, and some parts of the core are a single module.
    core = sorted(drv for drv in waiting if re.fullmatch("flakemill-.*-compiled", nix.name_of(drv)))
    realise(core, {}, ["--option", "max-jobs", "auto", *flags], verbose=settings.verbose)
    realise(derivations, jobs, flags, done=done, verbose=settings.verbose)
    return built

"""From a plan to results in the store: the toolchain, then sources, then the steps."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from flakemill.host import nix, output
from flakemill.host.build import empty_results, gpu, holdings, last_build
from flakemill.host.nix import stores
from flakemill.host.nix.realise import Job, realise
from flakemill.host.project import git_files
from flakemill.host.project.plan import Node, Plan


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


def jobs_of(owner: str, node: Node) -> dict[str, Job]:
    """A node's derivations: its shards, and the one that makes its result."""
    shards = {
        shard["derivation"]: Job(owner, shard["path"], name) for name, shard in (node["shards"] or {}).items()
    }
    return shards | {node["derivation"]: Job(owner, node["path"])}


def provide_inputs(root: Path, nodes: Sequence[Node], only: Set[str] | None = None) -> None:
    """Fetch on the host what these nodes need, where tokens, proxies and company CAs already work."""
    from flakemill.host.build.missing_sources import fetch_missing
    from flakemill.host.toolchain.locked import ensure_locked

    toolchains = {repr(node["toolchainDownloads"]): node["toolchainDownloads"] for node in nodes}
    for downloads in filter(None, toolchains.values()):
        ensure_locked(downloads)
    sources = [item for node in nodes for item in node["downloads"]]
    fetch_missing(sources, only)


def build(root: Path, plan: Plan, settings: Settings) -> None:
    nodes = plan["nodes"]
    for warning in git_files.check(root, nodes):
        output.warning(warning)
    targets = [nodes[owner] for owner in plan["targets"]]
    news = list(plan["targets"])
    if nix.missing(target["path"] for target in targets):
        try:
            news += _build_missing(root, plan, settings)
        finally:
            holdings.remember(root, plan, has_built=True)
    else:
        holdings.remember(root, plan, has_built=False)
    empty_results.warn(plan, news)
    last_build.remember(root, plan, settings.cores)


def _build_missing(root: Path, plan: Plan, settings: Settings) -> list[str]:
    """Returns the owners that were built."""
    nodes = plan["nodes"]
    stores.warn_of_ignored_builders(settings.builders)
    derivations = [nodes[owner]["derivation"] for owner in plan["targets"]]
    stores.take_from_caches(derivations, verbose=settings.verbose)
    flags = settings.flags(plan) + gpu.build_flags(plan, settings.builders)
    # What a binary cache holds needs neither its source nor a toolchain.
    if unbuilt := stores.unbuilt(*derivations):
        needed = [
            node for node in nodes.values() if nix.name_of(node["derivation"]) in unbuilt or not node["step"]
        ]
        provide_inputs(root, needed, only=unbuilt)
    jobs = {drv: job for owner, node in nodes.items() for drv, job in jobs_of(owner, node).items()}
    done = [drv for drv in jobs if nix.name_of(drv) not in unbuilt]
    realise(derivations, jobs, flags, done=done, verbose=settings.verbose)
    return [owner for owner, node in nodes.items() if nix.name_of(node["derivation"]) in unbuilt]

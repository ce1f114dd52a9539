"""Running tasks with this machine's Nix: the toolchain, then sources, then the tasks themselves."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from flakemill.host import nix
from flakemill.host.builds import gpu
from flakemill.host.nix import derivations, stores
from flakemill.host.nix.realise import Task, realise
from flakemill.host.project.plan import Node, Plan
from flakemill.host.toolchain.locked import ensure_locked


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
        return flags + (nix.substituter_flags() if plan.toolchain.name == "locked" else [])


def run_tasks(wanted: Sequence[Task], plan: Plan, settings: Settings) -> None:
    """Put the outputs of these tasks in the store, running the plan's other tasks as far as they need to."""
    targets, tasks = [task.derivation for task in wanted], plan.tasks()
    stores.warn_of_ignored_builders(settings.builders)
    stores.take_from_caches(targets, verbose=settings.verbose)
    # What a binary cache held needs neither its source nor a toolchain.
    unbuilt = stores.unbuilt(*targets)
    waiting = [task for task in tasks.values() if task.derivation in unbuilt]
    flags = settings.flags(plan) + gpu.build_flags(plan, waiting, settings.builders)
    busy = {task.owner for task in (*waiting, *wanted)}
    lacking = {path for other in unbuilt - tasks.keys() for path in derivations.read(other).outputs}
    lacking.update(path for task in waiting for path in task.outputs)
    provide_inputs(plan, [it for owner, it in plan.nodes.items() if owner in busy or not it.step], lacking)
    # Nix runs one job at a time unless told otherwise, and some parts of the core are a single module.
    core = {task.derivation: task for task in plan.toolchain.tasks if task.derivation in unbuilt}
    realise(list(core), core, ["--option", "max-jobs", "auto", *flags], verbose=settings.verbose)
    # A shard that the targets do not need may not be built either.
    idle = [task for task in tasks.values() if task.owner in busy and task.derivation not in unbuilt]
    absent = nix.missing(path for task in idle for path in task.outputs)
    done = [task.derivation for task in idle if absent.isdisjoint(task.outputs)]
    realise(targets, tasks, flags, done=done, verbose=settings.verbose)


def provide_inputs(plan: Plan, nodes: Sequence[Node], only: Set[str] | None = None) -> None:
    """Fetch on the host what these nodes need, where tokens, proxies and company CAs already work."""
    for toolchain in plan.toolchain_downloads(nodes):
        if only is None or any(built["path"] in only for built in toolchain["built"]):
            ensure_locked(toolchain)
    fetch_missing([it for node in nodes for it in node.downloads if only is None or it["storePath"] in only])


def fetch_missing(downloads: Sequence[dict[str, Any]]) -> None:
    if missing := nix.missing(download["storePath"] for download in downloads):
        from flakemill.host.sources.downloads import add_to_store  # slow to import

        add_to_store([each for each in downloads if each["storePath"] in missing])

"""Building with a cache: on a cluster's workers, or on this machine."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flakemill.errors import FetchError
from flakemill.host import nix, output
from flakemill.host.builds import building
from flakemill.host.builds.this_machine import Settings
from flakemill.host.cluster import engines, garbage, job, needs, transfer
from flakemill.host.cluster.cache import Cache
from flakemill.host.cluster.dispatch import Dispatch
from flakemill.host.cluster.jobs import Jobs
from flakemill.host.cluster.progress import Progress
from flakemill.host.cluster.settings import Cluster
from flakemill.host.nix import sandbox_probe, serve
from flakemill.host.project.plan import Plan


def _outputs(plan: Plan) -> set[str]:
    return {path for task in plan.tasks().values() for path in task.outputs}


def build_on(
    cluster: Cluster,
    root: Path,
    plan: Plan,
    cache: Cache,
    settings: Settings,
    afterwards: Sequence[Callable[[Dispatch], None]],
) -> None:
    """Put the plan's targets in the cache. What comes `afterwards` has the same workers."""
    cache.create()
    stages = building.stages(plan)
    jobs = Jobs(plan, chain(*stages), cache)
    garbage.note_use(root, cache, _outputs(plan) | jobs.needs.found | jobs.needs.lacking)
    jobs.supply(settings)
    if not jobs and not afterwards:
        return
    # Slurm's jobs hold GPUs only if some step can use one.
    gpus = (cluster.gpus or (1 if jobs.gpus() - {"any"} else None)) if jobs.gpus() else None
    most = cluster.workers if afterwards else min(cluster.workers, len(jobs))
    with engines.started(replace(cluster, gpus=gpus, workers=most)) as engine:
        dispatch = Dispatch(engine, cluster, cache)
        for paths in stages:
            _run(Jobs(plan, paths, cache) if stages[1:] else jobs, plan, dispatch)
        for work in afterwards:
            work(dispatch)


def _run(jobs: Jobs, plan: Plan, dispatch: Dispatch) -> None:
    has_gpus = bool(jobs.gpus()) and dispatch.engine.has_gpus()
    if jobs.gpus() - {"any"} and not has_gpus:
        output.warning("no worker declares the resource GPU, so the steps that need one will wait for one.")
    numbers, waiting = dict[str, int](), {}
    for task, earlier, its_job, keep in jobs.in_order():
        order = dispatch.order(task.label, job.run, its_job, keep)
        kind = task.owner if task.shards else f"{task.owner}.other"
        wants_gpu = has_gpus if task.gpu == "any" else bool(task.gpu)
        number = dispatch.submit(kind, order, [numbers[it] for it in earlier], gpu=wants_gpu)
        numbers[task.derivation], waiting[number] = number, task
    dispatch.wait(Progress([it for node in plan.nodes.values() for it in node.work.tasks], waiting))


def ask_a_worker(
    cluster: Cluster, cache: Cache, function: Callable[[Any, Any], Any], argument: object
) -> Any:
    """What `function(argument, workshop)` returns there."""
    with engines.started(replace(cluster, workers=1)) as engine:
        dispatch = Dispatch(engine, cluster, cache)
        order = dispatch.order("the check", function, argument)
        number = dispatch.submit("check", order, gpu=bool(cluster.gpus))
        return dispatch.wait()[number]


def _take(plan: Plan, cache: Cache) -> bool:
    """Fetch what the cache has of the plan. Returns whether that leaves nothing to build."""

    def available(paths: set[str]) -> set[str]:
        absent = nix.missing(paths)
        with serve.opened() as store:
            transfer.fetch(cached := cache.whole(absent), cache, store)
        return paths - absent | cached

    return not needs.trace(plan, chain(*building.stages(plan)), available).lacking


def build_here(root: Path, plan: Plan, replan: Callable[[], Plan], location: str, settings: Settings) -> Plan:
    """Take what the cache has, build the rest, and put that in the cache. Returns the plan that was built.

    `plan` is that for workers, whose results serve a machine without a sandbox too. If such a machine has
    to build something, `replan` gives its own.
    """
    cache = Cache(location)
    if not _take(plan, cache) and not sandbox_probe.works():
        _take(plan := replan(), cache)
    try:
        building.build(root, plan, settings)
    finally:
        try:
            cache.create()
            garbage.note_use(root, cache, _outputs(plan))
            downloads = {it["storePath"] for node in plan.nodes.values() for it in node.downloads}
            made = _outputs(plan) - downloads
            with serve.opened() as store:
                transfer.upload(made - nix.missing(made), store, cache)
        except FetchError as error:
            output.warning(f"the results are not in the cache: {error}")
    return plan

"""Checking results that are in the store: for damage, and against a second build."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flakemill.errors import BuildError, FlakemillError
from flakemill.host import nix
from flakemill.host.builds import freezing, gpu, last_build
from flakemill.host.builds.this_machine import Settings, provide_inputs
from flakemill.host.inspection.differences import compare
from flakemill.host.nix import store_paths
from flakemill.host.nix.realise import Log, Task, attempt, realise
from flakemill.host.project.plan import Node, Plan, StepOptions
from flakemill.results import integrity
from flakemill.results.manifest import Manifest

_MISMATCH = 104  # Nix's exit status


def _damaged(paths: Sequence[str]) -> list[dict[str, Any]]:
    """The paths whose content is no longer what Nix recorded, each with the files at fault."""
    absent = nix.missing(paths)
    found = store_paths.altered(path for path in paths if path not in absent)
    return [{"path": path, "files": _altered_files(nix.real_path(path))} for path in found]


def _altered_files(folder: Path) -> list[str]:
    try:
        found = integrity.check(folder)
    except FlakemillError:
        return []
    return sorted(found.changed + found.missing)


def _obstacle(step: StepOptions) -> str | None:
    """Why this machine cannot run the step again, if it cannot."""
    wanted = step.gpu
    if wanted not in (None, "any") and wanted not in gpu.offered_features(builders=""):
        return f'it needs the system feature "{wanted}", which this machine lacks'
    return None


def _remove(folder: Path) -> None:
    # Under a daemon it is not ours to remove, and the garbage collector takes it.
    with suppress(OSError):
        for inner, _, _ in os.walk(folder):
            Path(inner).chmod(0o700)
        shutil.rmtree(folder)
        if folder.name in ("build", "b"):  # newer Nix and Lix make a folder around it
            folder.parent.rmdir()


def _rebuild(plan: Plan, tasks: Sequence[Task], cores: int, *, verbose: bool) -> dict[str, Any] | None:
    """Run every task again, here. Nix stops at the first whose result differs, and this says how it does."""
    # Nix checks nothing under `max-jobs = 0`, and must not hand the work to another machine.
    here = Settings(cores, str(max(1, nix.settings()["max-jobs"])), builders="")
    flags = here.flags(plan)
    if any(task.gpu for task in tasks):
        flags += gpu.hook_flags()
    known = {task.derivation: task for task in tasks}
    # A result from a binary cache may have come without a shard that holds no files.
    absent = nix.missing(path for task in tasks for path in task.outputs)
    realise([task.derivation for task in plan.tasks_making(absent)], known, flags, verbose=verbose)
    log = attempt(list(known), Log(known, verbose, set()), [*flags, "--check", "--keep-failed"])

    inputs = [nix.real_path(node.path) for node in plan.nodes.values()]
    named = set(log.named_in("\n".join(log.nix_errors))) if log.status == _MISMATCH else set()
    shards = {path: shard for task in tasks for path, shard in zip(task.outputs, task.shards, strict=False)}
    failed = [path for task in tasks if task.derivation in named for path in task.outputs]
    differing = [path for path in failed if nix.real_path(f"{path}.check").exists()]
    copies = [nix.real_path(f"{path}.check") for path in differing]
    try:
        if differing:
            comparison = compare(nix.real_path(differing[0]), copies[0], inputs=(inputs, inputs))
            return {"shard": shards.get(differing[0]), "path": differing[0], "comparison": comparison}
        if log.status != 0:
            raise log.error()
        if skipped := known.keys() - log.started.values():
            raise BuildError(f"Nix did not build {known[min(skipped)].label} again, so it is not verified.")
        return None
    finally:
        for folder in [*copies, *log.kept_folders]:
            _remove(folder)


def _other_cores(root: Path, owner: str, path: str) -> int:
    """A number of cores other than the one that the stored result was built with."""
    record = last_build.recall(root, owner)
    asked = record["cores"] if record and record["nodes"][owner]["path"] == path else None
    used = (nix.settings()["cores"] if asked is None else asked) or os.cpu_count()
    return 2 if used == 1 else 1


def _limits(node: Node) -> list[str]:
    limits = [
        f"its input `{name}`, which was taken as it is (`flakemill verify {name}` checks it)"
        for name in (other.removeprefix("datasets.") for other in node.needs)
    ]
    if node.downloads:
        limits.append("that its source can still be downloaded")
    if node.step is None:
        return [*limits, "a rebuild, as it has no step"]
    if node.step.gpu:
        limits.append("a build with another GPU, or with none")
    if not Manifest.read(nix.real_path(node.path)).sandboxed:
        limits.append("what the stored result read from its machine, as it was built without the sandbox")
    return [*limits, "other machines and processors"]


def verify(root: Path, plan: Plan, owner: str, verbose: bool) -> dict[str, Any]:
    """The `verdict` on a built result, any `difference`, and what was `not_checked`."""
    node = plan.nodes[owner]
    report: dict[str, Any] = {
        "name": owner.removeprefix("datasets."),
        "path": node.path,
        "frozen": bool(node.frozen),
        "cores": None,
        "shards": len(node.work.shards or ()),
        "damaged": _damaged([path for task in node.work.tasks for path in task.outputs]),
        "difference": None,
        "not_checked": [],
    }
    if report["damaged"]:
        return report | {"verdict": "damaged", "not_checked": ["a rebuild, as the stored result is damaged"]}
    report["not_checked"] = _limits(node)
    if node.step is None:
        return report | {"verdict": "intact"}
    if obstacle := _obstacle(node.step):
        return report | {"verdict": "unchecked", "not_checked": [f"a rebuild, as {obstacle}"]}

    # The frozen copy would pass whatever the step makes now, so the step is what has to run.
    if node.frozen and (unlike := freezing.unlike_its_step(root, plan, owner, Settings(verbose=verbose))):
        paths = [work.parts[unlike[0]] for work in (node.work, node.thawed)]
        comparison = compare(*map(nix.real_path, paths))
        changed = {"shard": unlike[0] or None, "path": paths[0], "comparison": comparison}
        return report | {"verdict": "differs", "difference": changed}
    provide_inputs(plan, [node, *(other for other in plan.nodes.values() if not other.step)])
    cores = _other_cores(root, owner, node.path)
    difference = _rebuild(plan, node.thawed.tasks, cores, verbose=verbose)
    if difference and difference["shard"]:
        report["not_checked"].insert(0, "the shards that were left when it stopped")
    return report | {
        "verdict": "differs" if difference else "reproduced",
        "cores": cores,
        "difference": difference,
    }

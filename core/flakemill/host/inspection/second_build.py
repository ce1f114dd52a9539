"""Checking results that are in the store: for damage, and against a second build."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flakemill.errors import BuildError, FlakemillError
from flakemill.host import nix
from flakemill.host.builds import gpu
from flakemill.host.builds.this_machine import Settings
from flakemill.host.inspection.differences import compare
from flakemill.host.nix import store_paths
from flakemill.host.nix.realise import Log, Task, attempt, realise
from flakemill.host.project.plan import Plan, Step
from flakemill.results import integrity

_MISMATCH = 104  # Nix's exit status


def damaged(paths: Sequence[str]) -> list[dict[str, Any]]:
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


def obstacle(step: Step) -> str | None:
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


def rebuild(plan: Plan, tasks: Sequence[Task], cores: int, *, verbose: bool) -> dict[str, Any] | None:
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

"""From names to results in the store, and to links that lead there."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from flakemill.errors import BuildError
from flakemill.host import nix, output
from flakemill.host.builds import checks, last_build, store_usage
from flakemill.host.builds.this_machine import Settings, run_tasks
from flakemill.host.nix import installation
from flakemill.host.project import flake, source_overrides, unseen_files
from flakemill.host.project.plan import Plan
from flakemill.host.sources import mirrors

_OWN_FLAKE = "prepare/own-outputs.nix"
_TRY = re.compile(r"(?m)(?<=: flakemill try )(\S+).*")  # as builder/step.py writes it


def planned(
    root: Path,
    names: Sequence[str],
    toolchain: str | None,
    mirror: Sequence[str] | None,
    *,
    sources: Mapping[str, Path] | None = None,
    allow_stale: bool = False,
    for_workers: bool = False,
) -> Plan:
    """`flake.plan`, ready to be built."""
    installation.ensure_nix()
    plan = flake.plan(root, names, toolchain, sources, allow_stale=allow_stale, for_workers=for_workers)
    unseen_files.check(root, plan)
    mirrors.assign(plan, mirror or [])
    source_overrides.note_cut_chains(plan)
    return plan


def ask_for_a_toolchain(root: Path, plan: Plan) -> None:
    if plan.toolchain.declared == "auto" and not (root / _OWN_FLAKE).exists():
        output.note(
            f'This flake names no toolchain. Add `toolchain = "{plan.toolchain.name}";` to mkFlake, '
            "so that everyone gets the same store paths."
        )


def stages(plan: Plan) -> list[list[str]]:
    """What a build has to make, wherever it runs. A list is begun only when those before it are made."""
    return [*checks.rounds(plan, plan.targets), [plan.nodes[owner].path for owner in plan.targets]]


def build(root: Path, plan: Plan, settings: Settings) -> None:
    """Build the plan's targets with their checks, and note that for `why`."""
    make(root, plan, stages(plan), settings)
    last_build.remember(root, plan, settings.cores)


def make(root: Path, plan: Plan, stages: Iterable[Sequence[str]], settings: Settings) -> None:
    """Build some of the store paths that the plan's tasks make, one list after the other."""
    has_built = False
    try:
        for missing in filter(None, map(nix.missing, stages)):
            has_built = True
            run_tasks(plan.tasks_making(missing), plan, settings)
    except BuildError as error:
        error.args = (_TRY.sub(lambda it: it[0] + _options_for_try(root, plan, it[1]), str(error)),)
        raise
    finally:
        store_usage.remember(root, plan, has_built=has_built)


def _options_for_try(root: Path, plan: Plan, name: str) -> str:
    """What the command line said about this build, which a failing step cannot know."""
    owners = plan.behind({name, f"datasets.{name}"} & plan.nodes.keys())
    words = [f"--src={dataset}={path}" for dataset, path in plan.replaced(owners).items()]
    if plan.toolchain.declared not in ("auto", plan.toolchain.name):
        words.append(f"--toolchain={plan.toolchain.name}")
    if not Path.cwd().is_relative_to(root):
        words.append(f"--flake={root}")
    return "".join(f" {shlex.quote(word)}" for word in words)


def link_result(link: Path, path: str) -> bool:
    """Whether the link was made. One into a private store would lead nowhere."""
    if nix.real_path(path) != Path(path):
        return False
    if link.exists() and not link.is_symlink():
        raise BuildError(f"{link} is in the way of the link to {path}. Move it, or use --out-link.")
    nix.add_root(link.absolute(), path)
    return True

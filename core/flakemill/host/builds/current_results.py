"""The results of a flake as it is now. Nothing is built, and an older result never stands in."""

from collections.abc import Sequence
from pathlib import Path

from flakemill._sequences import reached
from flakemill.errors import BuildError, MissingFileError
from flakemill.host import nix
from flakemill.host.project import flake, unseen_files
from flakemill.host.project.plan import Plan
from flakemill.results.result import Result


def plan_now(root: Path, names: Sequence[str], toolchain: str | None) -> Plan:
    try:
        return flake.plan(root, names, toolchain, allow_stale=True)
    except nix.NixError as error:  # without Nix's trace, which only the command line would leave out
        raise BuildError(error.summary()) from None


def current_result(root: Path, plan: Plan, owner: str) -> Result:
    nodes = {other: plan.nodes[other] for other in reached([owner], lambda other: plan.nodes[other].needs)}
    if stale := [other.removeprefix("datasets.") for other, node in nodes.items() if node.is_stale]:
        raise BuildError(
            f"{stale[0]} is frozen, and its inputs have changed since. Run `flakemill freeze {stale[0]}`."
        )
    # Nix would name the result of the files that it sees, and not of those on disk.
    unseen_files.check(root, nodes, nix.real_path(plan.flake) if plan.flake else None)
    if nix.missing([nodes[owner].path]):
        name = owner.removeprefix("datasets.")
        raise MissingFileError(
            f"{name} is not built as the flake now declares it. Run `flakemill build {name}`."
        )
    return Result(nix.real_path(nodes[owner].path))

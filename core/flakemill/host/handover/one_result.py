"""Building the one result that is to be handed over."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from flakemill.errors import InvalidValueError
from flakemill.host.build import stages
from flakemill.host.nix import installation
from flakemill.host.project import flake
from flakemill.host.project.plan import Plan
from flakemill.host.sources import mirrors


def build_one(
    root: Path,
    name: str,
    toolchain: str | None,
    sources: Mapping[str, Path],
    mirror: Sequence[str],
    *,
    verbose: bool,
) -> Plan:
    installation.ensure_nix()
    plan = flake.plan(root, [name], toolchain, sources)
    if len(plan["targets"]) != 1:
        raise InvalidValueError(f"{name} has several results. Name one of: {', '.join(plan['targets'])}.")
    mirrors.assign(plan, mirror)
    stages.build(root, plan, stages.Settings(verbose=verbose))
    return plan

"""`flakemill freeze`."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Annotated, Any

import typer

from flakemill._sequences import first_of
from flakemill.builder.frozen import differing_files
from flakemill.cli import options
from flakemill.cli.report.comparison import print_differences
from flakemill.cli.report.summary import counted
from flakemill.errors import BuildError
from flakemill.host import nix, output
from flakemill.host.builds import freezing, last_build, stages
from flakemill.host.inspection.differences import compare
from flakemill.host.project import flake, frozen_file
from flakemill.host.project.frozen_file import Record
from flakemill.host.project.plan import Node, Plan, is_stale

Report = dict[str, Any]
Planner = Callable[[str], Plan]

_LISTED = 10
_SAID = {
    "frozen": f"is frozen. Commit {frozen_file.NAME}. What reads it is rebuilt once, and from then on only "
    "if its bytes change.",
    "same": "has the same bytes as before, so nothing that reads it is rebuilt.",
    "kept": "keeps its frozen content. Its step was not run.",
    "changed": "is frozen again with other bytes, so what reads them will be rebuilt.",
    "undone": "is no longer frozen.",
}


def _require_frozen(root: Path, name: str) -> None:
    records = frozen_file.read(root)
    if name not in records:
        others = f"These are: {', '.join(records)}." if records else f"Run `flakemill freeze {name}` first."
        raise BuildError(f"{name} is not frozen. {others}")


def _require_freezable(plan: Plan, name: str) -> None:
    owner = f"datasets.{name}"
    if "frozen" not in plan["nodes"][owner]:
        raise BuildError(
            "This flake pins a flakemill that cannot freeze. Run `nix flake update` for a newer one."
        )
    if plan["nodes"][owner]["step"] is None:
        raise BuildError(
            f"{name} has no step, so it depends on the content of its source already. "
            f"If it was frozen when it had one, run `flakemill freeze {name} --undo`."
        )
    if stale := [other for other, node in plan["nodes"].items() if other != owner and is_stale(node)]:
        names = " ".join(other.removeprefix("datasets.") for other in stale)
        raise BuildError(
            f"{name} is made from frozen datasets whose inputs have changed. Name them too: "
            f"flakemill freeze {names} {name}"
        )


def _changes(old: Record, new: Record, before: Node, after: Node) -> Report:
    """The files that differ and, if the store still has the old bytes, how the first such part does."""
    a, b = frozen_file.parts_of(old), frozen_file.parts_of(new)
    hashes = [{part: it["hash"] for part, it in parts.items()} for parts in (a, b)]
    differing = [part for part in sorted(a | b) if hashes[0].get(part) != hashes[1].get(part)]
    files = [
        f"shards/{part}/{file}" if part else file
        for part in differing
        for file in differing_files(*(it[part]["manifest"] if part in it else {"files": {}} for it in (a, b)))
    ]
    changed = [part for part in differing if part in a and part in b]
    paths = [freezing.parts_of(node)[part]["path"] for part in changed[:1] for node in (before, after)]
    comparison = compare(*map(nix.real_path, paths)) if paths and not nix.missing(paths) else None
    shards = {
        "added": [part for part in differing if part and part not in a],
        "removed": [part for part in differing if part and part not in b],
        "changed": [part for part in changed if part],
    }
    outcome = "changed" if differing else "same"
    return {"outcome": outcome, "files": files, "shards": shards, "comparison": comparison}


def _freeze(root: Path, name: str, planned: Planner, settings: stages.Settings, keep: bool) -> Report:
    owner = f"datasets.{name}"
    old = frozen_file.read(root).get(name)
    _require_freezable(before := planned(name), name)
    new = (
        freezing.kept(before, owner, old)
        if old and keep
        else freezing.of_step(root, before, owner, old, settings)
    )
    frozen_file.write(root, name, new)
    try:
        plan = planned(name)
        if not (frozen := plan["nodes"][owner]["frozen"]) or frozen["stale"]:
            raise BuildError(
                f"{name} is not frozen: its inputs changed while it was being built, or the flake does not "
                f"see {root / frozen_file.NAME}. mkFlake's options must be written in a file of this flake."
            )
        if keep:
            last_build.remember(root, plan, None)
        else:
            stages.build(root, plan, settings)
    except BaseException:
        frozen_file.write(root, name, old)
        raise
    report = {"name": name, "path": plan["nodes"][owner]["path"], "outcome": "kept" if keep else "frozen"}
    return report | (
        _changes(old, new, before["nodes"][owner], plan["nodes"][owner]) if old and not keep else {}
    )


def _undo(root: Path, name: str) -> Report:
    frozen_file.write(root, name, None)
    return {"name": name, "outcome": "undone"}


def _inputs_first(plan: Plan) -> list[str]:
    order = TopologicalSorter({owner: node["needs"] for owner, node in plan["nodes"].items()}).static_order()
    return [owner.removeprefix("datasets.") for owner in order if owner in plan["targets"]]


def _print(report: Report) -> None:
    print(output.printable(f"{report['name']} {_SAID[report['outcome']]}"))
    if report["outcome"] != "changed":
        return
    if shards := [f"{counted(len(ids), 'shard')} {how}" for how, ids in report["shards"].items() if ids]:
        print(f"{', '.join(shards)}.")
    if shards or not report["comparison"]:
        for file in first_of(report["files"], _LISTED):
            print(output.printable(f"  {file}"))
    if report["comparison"]:
        if shards:
            print(f"The first shard that changed is {report['shards']['changed'][0]}.")
        print_differences(report["comparison"], labels=("before", "now"))


def command(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="The datasets to freeze.")],
    keep: Annotated[
        bool, typer.Option("--keep", help="Accept changed inputs and keep the frozen content. Runs no step.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="End the freeze.")] = False,
    mirror: options.Mirrors = None,
    toolchain: options.Toolchain = None,
    cores: options.Cores = None,
    max_jobs: options.MaxJobs = None,
    builders: options.Builders = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Build a dataset and pin it by its content, so that only new bytes rebuild what reads it.

    Example: flakemill freeze clean
    """
    if keep and undo:
        raise typer.BadParameter("give one of them.", param_hint="--keep, --undo")
    root = flake.find_root(folder)
    names = list(dict.fromkeys(name.removeprefix(".#").removeprefix("datasets.") for name in names))
    if training := next((name for name in names if "." in name), None):
        raise BuildError(
            f"{training} is not a dataset. Only datasets can be frozen, as no step reads a training."
        )
    settings = stages.Settings(cores, max_jobs, builders, verbose)

    def planned(*names: str) -> Plan:
        owners = [f"datasets.{name}" for name in names]
        return stages.planned(root, owners, toolchain, mirror, allow_stale=True)

    for name in names if keep or undo else ():
        _require_frozen(root, name)
    if len(names) > 1 and not undo:
        names = _inputs_first(planned(*names))
    reports = []
    for name in names:
        reports.append(_undo(root, name) if undo else _freeze(root, name, planned, settings, keep))
        if not as_json:
            _print(reports[-1])
    if as_json:
        output.print_json(reports)

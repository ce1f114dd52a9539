"""`flakemill verify`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from flakemill.cli import options
from flakemill.cli.report.comparison import print_differences
from flakemill.cli.report.folder import report_on
from flakemill.cli.report.summary import counted
from flakemill.host import nix, output
from flakemill.host.builds import building, freezing, last_build, result_lookup
from flakemill.host.builds.this_machine import Settings, provide_inputs
from flakemill.host.inspection import second_build
from flakemill.host.inspection.differences import compare
from flakemill.host.project import flake, source_overrides
from flakemill.host.project.plan import Node, Plan
from flakemill.results.manifest import Manifest

USUAL_CAUSES = """The usual causes:
  - a shuffle, a sample or a split without a seed;
  - a time stamp in the output, such as the one that gzip, zip and tar write;
  - the order of a folder's listing (sort os.listdir and glob), or of work that threads finish;
  - a result that depends on the number of cores, or GPU arithmetic."""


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


def _verify(root: Path, plan: Plan, owner: str, verbose: bool) -> dict[str, Any]:
    node = plan.nodes[owner]
    report: dict[str, Any] = {
        "name": owner.removeprefix("datasets."),
        "path": node.path,
        "frozen": bool(node.frozen),
        "cores": None,
        "shards": len(node.work.shards or ()),
        "damaged": second_build.damaged([path for task in node.work.tasks for path in task.outputs]),
        "difference": None,
        "not_checked": [],
    }
    if report["damaged"]:
        return report | {"verdict": "damaged", "not_checked": ["a rebuild, as the stored result is damaged"]}
    report["not_checked"] = _limits(node)
    if node.step is None:
        return report | {"verdict": "intact"}
    if obstacle := second_build.obstacle(node.step):
        return report | {"verdict": "unchecked", "not_checked": [f"a rebuild, as {obstacle}"]}

    # The frozen copy would pass whatever the step makes now, so the step is what has to run.
    if node.frozen and (unlike := freezing.unlike_its_step(root, plan, owner, Settings(verbose=verbose))):
        paths = [work.parts[unlike[0]] for work in (node.work, node.thawed)]
        comparison = compare(*map(nix.real_path, paths))
        changed = {"shard": unlike[0] or None, "path": paths[0], "comparison": comparison}
        return report | {"verdict": "differs", "difference": changed}
    provide_inputs(plan, [node, *(other for other in plan.nodes.values() if not other.step)])
    cores = _other_cores(root, owner, node.path)
    difference = second_build.rebuild(plan, node.thawed.tasks, cores, verbose=verbose)
    if difference and difference["shard"]:
        report["not_checked"].insert(0, "the shards that were left when it stopped")
    return report | {
        "verdict": "differs" if difference else "reproduced",
        "cores": cores,
        "difference": difference,
    }


def _print(report: dict[str, Any]) -> None:
    name, verdict = report["name"], report["verdict"]
    if verdict == "damaged":
        print(f"{name} is damaged in the store.")
        for item in report["damaged"]:
            print(
                output.printable(f"  {item['path']}: {', '.join(item['files']) or 'its content has changed'}")
            )
        print(f"To mend it, as the store's owner: nix-store --repair-path {report['damaged'][0]['path']}")
    elif verdict in ("intact", "unchecked"):
        print(f"{name} is intact in the store, but was not built again.")
    elif report["cores"] is None:
        print(f"{name} is frozen, and its step does not give the frozen bytes.")
    else:
        shards = f", with its {counted(report['shards'], 'shard')}," if report["shards"] else ""
        outcome = "gave the same bytes" if verdict == "reproduced" else "gave different bytes"
        outcome += " as were frozen" if report["frozen"] and verdict == "reproduced" else ""
        print(f"{name}{shards} was built again on {counted(report['cores'], 'core')}, and {outcome}.")
    if difference := report["difference"]:
        if difference["shard"]:
            print(f"The first shard that differs is {difference['shard']}.")
        print_differences(difference["comparison"], labels=("stored", "rebuilt"))
        print(USUAL_CAUSES)
    print("Not checked: " + "; ".join(report["not_checked"]) + ".")


def command(
    name: Annotated[
        str, typer.Argument(metavar="NAME|DIR", help="A dataset, a training, or a copied folder.")
    ],
    src: options.Sources = None,
    mirror: options.Mirrors = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Build a step again on another number of cores, and compare. Exits 1 unless the bytes are the same.

    Given a folder from `export` or `--out`, check its files against its manifest, which needs no Nix.

    Example: flakemill verify sample
    """
    if result_lookup.is_sent_folder(name, folder):
        if src or toolchain:
            raise typer.BadParameter("it goes with a name, not a folder.", param_hint="--src, --toolchain")
        raise typer.Exit(0 if report_on(Path(name), as_json=as_json) else 1)
    root = flake.find_root(folder)
    plan = building.planned(
        root, [name], toolchain, mirror, sources=source_overrides.parse(src or [], [name])
    )
    building.build(root, plan, Settings(verbose=verbose))
    reports = [_verify(root, plan, owner, verbose) for owner in plan.targets]
    if as_json:
        output.print_json(reports)
    else:
        for report in reports:
            _print(report)
    if any(report["verdict"] not in ("reproduced", "intact") for report in reports):
        raise typer.Exit(1)

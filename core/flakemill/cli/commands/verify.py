"""`flakemill verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flakemill._sequences import counted
from flakemill.cli import options
from flakemill.cli.report.comparison import print_differences
from flakemill.cli.report.folder import report_on
from flakemill.host import output
from flakemill.host.builds import building, result_lookup
from flakemill.host.builds.this_machine import Settings
from flakemill.host.inspection import second_build
from flakemill.host.project import flake, source_overrides

USUAL_CAUSES = """The usual causes:
  - a shuffle, a sample or a split without a seed;
  - a time stamp in the output, such as the one that gzip, zip and tar write;
  - the order of a folder's listing (sort os.listdir and glob), or of work that threads finish;
  - a result that depends on the number of cores, or GPU arithmetic."""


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
    reports = [second_build.verify(root, plan, owner, verbose) for owner in plan.targets]
    if as_json:
        output.print_json(reports)
    else:
        for report in reports:
            _print(report)
    if any(report["verdict"] not in ("reproduced", "intact") for report in reports):
        raise typer.Exit(1)

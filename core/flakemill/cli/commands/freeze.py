"""`flakemill freeze`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from flakemill._sequences import counted, first_of
from flakemill.cli import options
from flakemill.cli.report.comparison import print_differences
from flakemill.host import output
from flakemill.host.builds import building, freezing
from flakemill.host.builds.this_machine import Settings
from flakemill.host.inspection.differences import compare
from flakemill.host.project import flake, frozen_file

_LISTED = 10
_SAID = {
    "frozen": f"is frozen. Commit {frozen_file.NAME}. What reads it is rebuilt once, and from then on only "
    "if its bytes change.",
    "same": "has the same bytes as before, so nothing that reads it is rebuilt.",
    "kept": "keeps its frozen content. Its step was not run.",
    "changed": "is frozen again with other bytes, so what reads them will be rebuilt.",
    "undone": "is no longer frozen.",
}


def _print(report: freezing.Report) -> None:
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
    planned = partial(building.planned, root, toolchain=toolchain, mirror=mirror, allow_stale=True)
    settings = Settings(cores, max_jobs, builders, verbose)
    reports = []
    for report in (
        freezing.undo(root, names) if undo else freezing.freeze(root, names, planned, settings, keep=keep)
    ):
        if (pair := report.pop("pair", None)) is not None:
            report["comparison"] = compare(*pair) if pair else None
        reports.append(report)
        if not as_json:
            _print(report)
    if as_json:
        output.print_json(reports)

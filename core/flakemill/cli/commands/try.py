"""`flakemill try`."""

import os
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from flakemill._sampling import DEFAULT_LIMIT
from flakemill.cli import options
from flakemill.host import nix, output
from flakemill.host.project import flake, source_overrides
from flakemill.host.trials import running, setups


def _get_ready_to_report() -> None:
    """It takes about as long as a small script, and so is done while that runs."""
    os.nice(10)  # on two cores, the script and its builder go first
    for module in ("flakemill.cli.report.trial", "pyarrow.parquet", "pyarrow.compute"):
        import_module(module)
    nix.settings()


def command(
    name: Annotated[str, typer.Argument(help="A dataset or a training.")],
    limit: Annotated[int, typer.Option(min=0, help="How many records to take; 0 means all.")] = DEFAULT_LIMIT,
    shard: Annotated[
        str | None, typer.Option(metavar="ID", help="Take this shard, and not the first.")
    ] = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Open Python's debugger at an exception.")] = False,
    shell: Annotated[bool, typer.Option("--shell", help="Open a shell in place of the commands.")] = False,
    records: Annotated[int, typer.Option(min=1, help="How many records of each kind to show.")] = 3,
    src: options.Sources = None,
    mirror: options.Mirrors = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    verbose: options.Verbose = False,
) -> None:
    """Run a step's commands as they are on disk, on a sample, outside the store.

    Example: flakemill try snli --limit 100 --pdb
    """
    root, sources = flake.find_root(folder), source_overrides.parse(src or [], [name])
    request = setups.Request(root, name, shard, toolchain and toolchain.value, sources)
    setup = setups.setup_for(request, mirror or [], verbose=verbose)
    where = f", shard {setup.shard}" if setup.shard else ""
    output.note(f"trying {setup.owner}{where}" + (f", with a limit of {limit:,} records" if limit else ""))
    with running.tried(root, setup, limit, pdb=pdb, shell=shell, meanwhile=_get_ready_to_report) as outcome:
        if outcome.status == 0 and not shell:
            from flakemill.cli.report.trial import print_trial

            print_trial(setup.owner, outcome, records)
    raise typer.Exit(1 if outcome.status else 0)

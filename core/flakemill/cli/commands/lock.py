"""`flakemill lock`."""

from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.host import output
from flakemill.host.project import flake
from flakemill.host.toolchain import locking


def command(
    upgrade: Annotated[bool, typer.Option("--upgrade", help="Take the newest versions that fit.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail if the lock is stale.")] = False,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Pin the flake's packages and pythonPackages by hash in flakemill.lock.json, for the locked toolchain.

    Versions that still fit are kept.

    Example: flakemill lock --upgrade
    """
    if upgrade and check:
        raise typer.BadParameter("--check writes nothing, so it cannot go with --upgrade.")
    versions = locking.update(flake.find_root(folder), upgrade=upgrade, check=check)
    if as_json:
        output.print_json(versions)

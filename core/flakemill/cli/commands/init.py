"""`flakemill init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli.options import ToolchainName
from flakemill.host import output
from flakemill.host.project.creating import create


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder, new or existing.")],
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="URL", help="Take flakemill from this Git URL, flake or local clone."),
    ] = None,
    toolchain: Annotated[
        ToolchainName | None, typer.Option(help="The default is locked on x86-64 Linux, and else nixpkgs.")
    ] = None,
) -> None:
    """Start a project: a flake, a recipe called sample, its data and a CI workflow. Overwrites nothing.

    The flake names the Git revision that flakemill was installed from, or else gets a copy of the library.

    Example: flakemill init demo && cd demo && flakemill build sample
    """
    origin = create(folder, source, toolchain)
    output.note(f"Made a project in {folder}, with flakemill from {origin}. Next:")
    move = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    output.note(f"  {move}flakemill build sample")

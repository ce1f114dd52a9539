"""`flakemill archive`."""

from pathlib import Path
from typing import Annotated

import typer

from flakemill._files import sha256_of
from flakemill.cli import options
from flakemill.cli.report.summary import size
from flakemill.host import output
from flakemill.host.builds import building
from flakemill.host.builds.this_machine import Settings
from flakemill.host.handover.archive import write_archive
from flakemill.host.project import flake


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset or a training.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The archive to write, such as NAME.tar.zst.")],
    mirror: options.Mirrors = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    verbose: options.Verbose = False,
) -> None:
    """Write one file with all that a rebuild needs: the project, flakemill, the sources and the toolchain.

    Example: flakemill archive sample sample.tar.zst
    """

    def announce(likely: int, unpacked: int) -> None:
        output.note(f"The archive will be about {size(likely)}, and holds {size(unpacked)}.")

    root = flake.find_root(folder)
    plan = building.planned(root, [name], toolchain, mirror)
    plan.only_target(name)
    building.build(root, plan, Settings(verbose=verbose))
    write_archive(root, plan, file, announce)
    output.note(f"Wrote {file} ({size(file.stat().st_size)}). Its SHA-256 is {sha256_of(file)}.")

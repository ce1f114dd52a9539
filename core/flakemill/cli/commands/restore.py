"""`flakemill restore`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from flakemill.host import output
from flakemill.host.handover.archive import EXPECTED
from flakemill.host.handover.restore import restore


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `flakemill archive` wrote.")],
    target: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the project.")],
) -> None:
    """Check an archive, load it into the Nix store, and write its project. This needs no network.

    Example: flakemill restore sample.tar.zst sample-project
    """
    index = restore(file, target)
    steps = [
        ["cd", str(target / index["flake"])],
        ["flakemill", "build", index["name"].removeprefix("datasets."), "--toolchain", index["toolchain"]],
        ["sha256sum", "--check", EXPECTED],
    ]
    output.note(f"Restored {index['name']}. To build it, and compare it with the original:")
    for step in steps:
        output.note(f"  {shlex.join(step)}")

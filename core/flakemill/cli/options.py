"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class ToolchainName(StrEnum):
    auto = "auto"
    locked = "locked"
    nixpkgs = "nixpkgs"


Flake = Annotated[
    Path, typer.Option("--flake", metavar="DIR", help="The project's folder.", show_default=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show Nix's own messages and traces.")]
Toolchain = Annotated[
    ToolchainName | None, typer.Option(help="Use this toolchain, whatever the flake names.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option("--src", metavar="[DATASET=]PATH", help="Use a local copy in place of a declared source."),
]
Mirrors = Annotated[
    list[str] | None,
    typer.Option("--mirror", metavar="NAME=LOCATION", help="Take a dataset's pinned files from elsewhere."),
]

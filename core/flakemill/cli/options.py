"""Options that several commands share."""

import re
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


def _job_count(value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"[0-9]{1,6}|auto", value):
        raise typer.BadParameter("give a number, or auto.", param_hint="--max-jobs")
    return value


Cores = Annotated[int | None, typer.Option(min=0, help="Cores for each step; 0 means all.")]
MaxJobs = Annotated[
    str | None,
    typer.Option(
        "--max-jobs",
        "-j",
        metavar="N|auto",
        callback=_job_count,
        help="Steps to run at once on this machine.",
    ),
]
Builders = Annotated[
    str | None,
    typer.Option(metavar="SPEC", help="Remote builders, as Nix's setting of that name lists them."),
]
On = Annotated[
    str | None,
    typer.Option(
        metavar="CLUSTER", help="slurm, tcp://… for Dask, ray://…, or the NAME of a [clusters.NAME] setting."
    ),
]
Cache = Annotated[
    str | None, typer.Option(metavar="LOCATION", help="A folder or a bucket in which machines share results.")
]

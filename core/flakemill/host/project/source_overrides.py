"""`--src [DATASET=]PATH`: building on a local copy in place of a declared source."""

import re
from collections.abc import Sequence
from pathlib import Path

import typer

from flakemill.errors import MissingFileError


def parse(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Path]:
    """By dataset. A path without one is under "", and prepare/plan.nix finds the source that it means."""
    sources = {}
    for argument in arguments:
        named = re.fullmatch(r"(?:datasets\.)?([A-Za-z0-9_-]+)=(.+)", argument, re.DOTALL)
        if named and not Path(argument).exists():
            name, path = named[1], Path(named[2]).expanduser()
        elif len(names) == 1:
            name, path = "", Path(argument)
        else:
            raise typer.BadParameter("with several names, write DATASET=PATH.", param_hint="--src")
        if name in sources:
            raise typer.BadParameter(f"given twice for {name or names[0]}.", param_hint="--src")
        if not path.exists():
            raise MissingFileError(f"--src: {path} does not exist. Name a file or a folder.")
        # A linked file keeps its own name, which tells readers its format.
        sources[name] = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    return sources

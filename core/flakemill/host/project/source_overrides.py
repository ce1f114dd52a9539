"""`--src [DATASET=]PATH`: building on a local copy in place of a declared source."""

import re
from collections.abc import Sequence
from pathlib import Path

import typer

from flakemill.errors import MissingFileError
from flakemill.host import output
from flakemill.host.project.plan import Plan, family_of


def parse(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Path]:
    sources = {}
    for argument in arguments:
        named = re.fullmatch(r"(?:datasets\.)?([A-Za-z0-9_-]+)=(.+)", argument, re.DOTALL)
        if named and not Path(argument).exists():
            name, path = named[1], Path(named[2]).expanduser()
        elif len(names) == 1:
            # All entries of a dataset have one source.
            name = re.sub(r"^(\.#)?(datasets\.)?(?!trainings\.)([^.]*).*", r"\3", names[0])
            path = Path(argument)
        else:
            raise typer.BadParameter("with several names, write DATASET=PATH.", param_hint="--src")
        if name in sources:
            raise typer.BadParameter(f"given twice for {name}.", param_hint="--src")
        if not path.exists():
            raise MissingFileError(f"--src: {path} does not exist. Name a file or a folder.")
        # A linked file keeps its own name, which tells readers its format.
        sources[name] = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    return sources


def note_cut_chains(plan: Plan) -> None:
    """A user who gives raw data to the end of a chain would else see only its script fail on that."""
    for name, chain in plan.cut.items():
        if f"datasets.{name}" in map(family_of, plan.targets):
            forms = " or ".join(f"--src {start}=PATH" for start in chain["starts"])
            output.note(
                f"--src takes the place of the result of {', '.join(chain['from'])}, which {name} reads."
                + (f" To run the whole chain on other data, write {forms}." if forms else "")
            )

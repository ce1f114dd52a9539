"""`flakemill dropped`."""

from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.errors import InvalidValueError
from flakemill.host import output
from flakemill.host.builds import result_lookup
from flakemill.results import manifest

_SHOWN = 20


def command(
    target: Annotated[
        str, typer.Argument(metavar="NAME|PATH", help="A dataset's name, or the path of a result.")
    ],
    reason: Annotated[str | None, typer.Option(help="Only the records dropped for this reason.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, help=f"How many records to show: {_SHOWN}, or all with --json.")
    ] = None,
    src: options.Sources = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """List the records that a dataset's step, and those before it, dropped, with their place and text.

    Example: flakemill dropped snli --reason duplicate
    """
    from flakemill.cli.report.dropped_records import print_dropped, print_dropped_as_json
    from flakemill.host.inspection.dropped import Dropped
    from flakemill.host.inspection.step_inputs import BuiltStep

    (located,) = result_lookup.locate([target], folder, toolchain, src or [])
    if located.owner and not (located.path / manifest.NAME).is_file():
        raise InvalidValueError(f"{located.owner} has no step of its own, so it drops nothing.")
    last = BuiltStep.at(located.path, located.steps)
    dropped = Dropped.find(last, reason, _SHOWN if limit is None and not as_json else limit)
    (print_dropped_as_json if as_json else print_dropped)(dropped)
    for note in dropped.notes:
        output.warning(note)

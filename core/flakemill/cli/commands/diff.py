"""`flakemill diff`."""

from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.host import output
from flakemill.host.builds import result_lookup


def command(
    a: Annotated[str, typer.Argument(help="A dataset's name, or the path of a result or of one file.")],
    b: Annotated[str, typer.Argument(help="What to compare it with.")],
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Pair records by this field, not by position. May be repeated."),
    ] = None,
    records: Annotated[
        int | None,
        typer.Option(
            min=1, help="How many differing records to show: 3 a table, or with --key 20 of a kind."
        ),
    ] = None,
    src: options.Sources = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Compare two results: files, counts, vocabulary and records. Exits 1 if their files differ.

    Example: flakemill diff ./result-old snli --key id
    """
    from flakemill.cli.report.comparison import print_differences
    from flakemill.host.inspection.differences import compare

    first, second = result_lookup.locate([a, b], folder, toolchain, src or [])
    limit, inputs = records or (20 if key else 3), (first.inputs, second.inputs)
    found = compare(first.path, second.path, limit=limit, inputs=inputs, keys=key or ())
    if as_json:
        output.print_json({"a": str(first.path), "b": str(second.path), **found})
    else:
        print_differences(found, (a, b))
    raise typer.Exit(0 if found["same"] else 1)

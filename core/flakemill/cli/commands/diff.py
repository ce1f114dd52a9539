"""`flakemill diff`."""

from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.host import output
from flakemill.host.build import result_lookup


def command(
    a: Annotated[str, typer.Argument(help="A dataset's name, or the path of a result or of one file.")],
    b: Annotated[str, typer.Argument(help="What to compare it with.")],
    records: Annotated[
        int, typer.Option(min=1, help="How many differing records to show of each table.")
    ] = 3,
    src: options.Sources = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Compare two results: files, counts, vocabulary and records. Exits 1 if their files differ.

    Example: flakemill diff ./result-old snli
    """
    from flakemill.cli.report.comparison import print_differences
    from flakemill.host.compare.differences import compare

    first, second = result_lookup.locate([a, b], folder, toolchain, src or [])
    found = compare(first.path, second.path, limit=records, inputs=(first.inputs, second.inputs))
    if as_json:
        output.print_json({"a": str(first.path), "b": str(second.path), **found})
    else:
        print_differences(found, (a, b))
    raise typer.Exit(0 if found["same"] else 1)

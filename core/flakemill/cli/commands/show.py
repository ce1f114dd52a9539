"""`flakemill show`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from flakemill._files import atomic_write
from flakemill.cli import options
from flakemill.errors import InvalidValueError
from flakemill.host import output
from flakemill.host.builds import result_lookup


def command(
    target: Annotated[
        str,
        typer.Argument(metavar="NAME|PATH", help="A dataset's name, or the path of a result or of one file."),
    ],
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write one self-contained page instead."),
    ] = None,
    samples: Annotated[int, typer.Option(min=0, help="How many samples to show; 0 keeps the data out.")] = 3,
    src: options.Sources = None,
    toolchain: options.Toolchain = None,
    cache: options.Cache = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Say where a result came from and what it holds, or put a name's entries side by side.

    Example: flakemill show snli --html snli.html
    """
    from flakemill.host.inspection.entries import side_by_side
    from flakemill.host.inspection.facts import gather

    if html and not html.parent.is_dir():
        raise InvalidValueError(f"--html: there is no folder {html.parent}. Make it first.")
    fetch = None
    if cache:
        from flakemill.host.cluster.manifests import fetch_absent

        fetch = partial(fetch_absent, cache)
    located = result_lookup.locate_entries(target, folder, toolchain, src or [], fetch)
    if isinstance(located, dict):
        facts = side_by_side(located)
    else:
        facts = {"path": str(located.path.resolve()), **gather(located, samples, has_data=located.has_data)}
    if html:
        from flakemill.cli.report.page import render

        page = render(facts).encode() + b"\n"
        if html.is_char_device() or html.is_fifo() or html.is_symlink():  # such as /dev/stdout
            html.write_bytes(page)
        else:
            with atomic_write(html) as file:
                file.write(page)
        output.note(f"Wrote {html}")
    if as_json:
        output.print_json(facts)
    elif not html:
        from flakemill.cli.report.terminal import print_report

        print_report(facts)

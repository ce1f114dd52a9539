"""`flakemill trace`."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.host import output
from flakemill.host.builds import result_lookup


def command(
    target: Annotated[
        str, typer.Argument(metavar="NAME|PATH", help="A dataset's name, or the path of a result.")
    ],
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="The record's `id`.")] = None,
    text: Annotated[str | None, typer.Option(metavar="PHRASE", help="Words in any of its fields.")] = None,
    token: Annotated[
        str | None, typer.Option(metavar="FILE:POSITION", help="One of its tokens, counted from 0.")
    ] = None,
    src: options.Sources = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Follow a record from its source through every step, to where it was dropped or to its tokens.

    Exits with 1 if nothing is found.

    Example: flakemill trace tokens --text "a phrase from the page"
    """
    if [id, text, token].count(None) != 2:
        raise typer.BadParameter("give one of them.", param_hint="--id, --text, --token")
    if text is not None and not text.strip():
        raise typer.BadParameter("the phrase is empty.", param_hint="--text")
    at = re.fullmatch("(.+):([0-9]{1,19})", token or "")
    if token is not None and not at:
        raise typer.BadParameter("write it as in train.bin:4096.", param_hint="--token")

    with ThreadPoolExecutor(1) as background:  # loading takes as long as Nix takes to answer
        background.submit(import_module, "flakemill.host.inspection.trace")
        (located,) = result_lookup.locate([target], folder, toolchain, src or [])

    from flakemill.cli.report.record_ways import print_way
    from flakemill.host.inspection.stages import stages_to
    from flakemill.host.inspection.trace import Tracer
    from flakemill.host.inspection.value_text import for_json

    count = 0
    tracer = Tracer(stages_to(located.path, located.steps, target))
    if at:
        ways = tracer.by_token(at[1], int(at[2]))
    else:
        ways = tracer.by_text(text) if text else tracer.by_id(id or "")
    if as_json:
        print('{"records": ', end="")
        count = output.print_json_list(ways, for_json)
    else:
        for count, way in enumerate(ways, 1):
            print("\n" * (count > 1), end="")
            print_way(way, list(tracer.stages)[-1])
    gaps = tracer.gaps() + ([] if count else tracer.blind_spots(for_text=bool(text)))
    if as_json:
        print(f',\n"unsearched": {json.dumps(gaps)}}}')
    for gap in gaps:
        output.warning(gap)
    if not count:
        output.note(
            "No record was found in what could be searched." if gaps else "No step has such a record."
        )
        raise typer.Exit(1)

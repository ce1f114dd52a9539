"""`flakemill sql`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.host.project import flake


def command(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="In DuckDB's SQL.")],
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Query the built datasets. Each is a table with `split` and `shard`, and NAME_ledger has its drops.

    Example: flakemill sql "select lang, count(*) from clean group by 1"
    """
    root = flake.find_root(folder)
    with ThreadPoolExecutor(1) as background:  # Nix answers while DuckDB loads
        listing = background.submit(flake.listing, root)
        from flakemill.cli.report.query import print_rows_as_json, print_table
        from flakemill.host.inspection.sql import run_query

    with run_query(root, listing.result().nodes, query, toolchain) as relation:
        if relation is not None:
            (print_rows_as_json if as_json else print_table)(relation)

"""`flakemill list`."""

from pathlib import Path
from typing import Any

from flakemill.cli import options
from flakemill.host import output
from flakemill.host.project import flake
from flakemill.host.project.plan import Source


def describe_source(src: Source) -> str:
    if src["form"] == "local":
        return f"./{src['path']}"
    if src["form"] == "from":
        return f"from {', '.join(src['from']) if isinstance(src['from'], list) else src['from']}"
    if src["form"] in ("url", "location"):
        return str(src[src["form"]])
    return f"hf://{src['repoType']}s/{src['repo']}@{src['rev'][:12]}"


def command(
    folder: options.Flake = Path(), as_json: options.Json = False, verbose: options.Verbose = False
) -> None:
    """List the flake's datasets and trainings, with what each reads and keeps.

    Example: flakemill list --json
    """
    nodes = flake.listing(flake.find_root(folder)).nodes
    rows: list[dict[str, Any]] = [
        {
            "name": owner.removeprefix("datasets."),
            "source": describe_source(node.src) if node.src else None,
            "inputs": node.step.copy_datasets if node.step else [],
            "drop": node.step.drop if node.step else None,
        }
        for owner, node in nodes.items()
    ]
    if as_json:
        output.print_json(rows)
        return
    if not rows:
        output.note("This flake declares no datasets.")
    width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        made = f" -> {', '.join(row['drop'])}" if row["drop"] else ""
        reads = " + ".join(filter(None, [row["source"], *row["inputs"]])) or "no source"
        print(output.printable(f"{row['name']:{width}}  {reads}{made}"))

"""`flakemill export`."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from flakemill._sequences import counted
from flakemill.cli import options
from flakemill.fetch import src_blocks
from flakemill.host import nix, output
from flakemill.host.builds import building
from flakemill.host.builds.this_machine import Settings
from flakemill.host.handover.origin import origin_of
from flakemill.host.handover.replacing import require_replaceable
from flakemill.host.project import flake, source_overrides


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset or a training.")],
    target: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or an earlier export.")],
    repository: Annotated[
        str | None, typer.Option("--push", metavar="OWNER/NAME", help="Also upload it to the Hub.")
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Let everyone read what is pushed.")] = False,
    join: Annotated[
        bool, typer.Option("--join", help="Put the files of a split together, however they are named.")
    ] = False,
    src: options.Sources = None,
    mirror: options.Mirrors = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    verbose: options.Verbose = False,
) -> None:
    """Write a result as a Hub dataset: Parquet by split, with a card. The receiver needs no Nix.

    Example: flakemill export sample sample-export
    """
    from flakemill.host.handover import export, push  # slow to import
    from flakemill.host.inspection.inspected import InspectedResult

    if repository is not None:
        push.check_name(repository)
    elif public:
        raise typer.BadParameter("it goes with --push.", param_hint="--public")
    require_replaceable(target, read=False)
    root, sources = flake.find_root(folder), source_overrides.parse(src or [], [name])
    plan = building.planned(root, [name], toolchain, mirror, sources=sources)
    owner = plan.only_target(name)
    building.build(root, plan, Settings(verbose=verbose))
    origin = origin_of(root, plan, sorted(plan.replaced()))
    paths = {other: nix.real_path(node.path) for other, node in plan.nodes.items()}
    result = InspectedResult(paths.pop(owner), [path for path in paths.values() if path.exists()])
    tables = export.export(result, origin, target, join=join)

    for subset, splits in groupby(tables, lambda table: table.config):
        sizes = ", ".join(f"{table.split} ({counted(table.rows or 0, 'row')})" for table in splits)
        output.note(f"{target}{f', subset {subset}' if subset else ''}: {sizes}")
    if not origin.about.get("license"):
        output.note(f"The card states no licence. Set `license` for {origin.manifest.dataset} in the flake.")
    if origin.is_dirty or not origin.commit:
        output.warning("The project is not committed as it is, so the card cannot say how to rebuild this.")
    if repository is not None:
        print(src_blocks.block(push.push(target, repository, public=public)))

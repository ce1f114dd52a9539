"""`flakemill gc`."""

from pathlib import Path
from typing import Annotated

import typer

from flakemill._sequences import counted
from flakemill.cli import options
from flakemill.cli.report.summary import size
from flakemill.host import output
from flakemill.host.builds import garbage
from flakemill.host.nix import installation
from flakemill.host.project import flake


def command(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be deleted.")] = False,
    toolchain: options.Toolchain = None,
    cache: options.Cache = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """List what this project holds in the Nix store, and delete what its flake no longer needs.

    Deletes only what flakemill made and nothing else uses. A `result` link keeps its result.
    With --cache, it frees that cache instead, and leaves what other projects use there.

    Example: flakemill gc --dry-run
    """
    root = flake.find_root(folder)
    installation.ensure_nix()
    plan = flake.plan(
        root, list(flake.listing(root).nodes), toolchain, allow_stale=True, for_workers=bool(cache)
    )
    if cache:
        from flakemill.host.cluster.garbage import collect

        paths, saved = collect(root, plan, cache, dry_run=dry_run)
        if as_json:
            output.print_json({"paths": paths, "freed": saved})
        else:
            print(f"{'Would free' if dry_run else 'Freed'} {size(saved)} in {counted(len(paths), 'path')}.")
        return
    shares = garbage.collect(root, plan, dry_run=dry_run)
    named = {label.removeprefix("datasets."): share for label, share in shares.items()}
    if as_json:
        output.print_json(named)
        return
    rows = [("", "needed", "used elsewhere", "to free" if dry_run else "freed")]
    for name, share in named.items():
        sizes = (share["needed"], share["used_elsewhere"], share["freed"])
        needed, elsewhere, freed = (size(count) if count else "-" for count in sizes)
        rows.append((name, needed, elsewhere, freed))
    width = max(len(row[0]) for row in rows)
    for name, needed, elsewhere, freed in rows:
        print(output.printable(f"{name:{width}}  {needed:>10}  {elsewhere:>14}  {freed:>10}"))
    if verbose:
        print("".join(f"{path}\n" for share in shares.values() for path in share["paths"]), end="")
    total = size(sum(share["freed"] for share in shares.values()))
    print(f"`flakemill gc` would free {total}." if dry_run else f"Freed {total}.")
    if any(share["used_elsewhere"] for owner, share in shares.items() if "." in owner):
        output.note("What is used elsewhere stays until its `result` link, or the other project, lets it go.")

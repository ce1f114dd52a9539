"""`flakemill build`."""

from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.cli.report import summary
from flakemill.host import nix, output
from flakemill.host.builds import building
from flakemill.host.builds.this_machine import Settings
from flakemill.host.handover import plain_copy, replacing
from flakemill.host.project import flake, source_overrides
from flakemill.results.history import whole_manifest


def command(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="What to build.")],
    src: options.Sources = None,
    mirror: options.Mirrors = None,
    toolchain: options.Toolchain = None,
    out_link: Annotated[
        Path, typer.Option("--out-link", "-o", metavar="PATH", help="The link to the result.")
    ] = Path("result"),
    no_link: Annotated[bool, typer.Option("--no-link", help="Make no link.")] = False,
    cores: options.Cores = None,
    max_jobs: options.MaxJobs = None,
    builders: options.Builders = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also copy the result to this folder.")
    ] = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Build datasets or trainings, and print their store paths.

    Example: flakemill build snli --src ~/data/snli
    """
    root = flake.find_root(folder)
    plan = building.planned(root, names, toolchain, mirror, sources=source_overrides.parse(src or [], names))
    if toolchain is None:
        building.ask_for_a_toolchain(root, plan)
    names = [owner.removeprefix("datasets.") for owner in plan.targets]
    copies = {name: out if len(names) == 1 else out / name for name in names} if out else {}
    for copy in copies.values():
        replacing.require_replaceable(copy, read=False)
    building.build(root, plan, Settings(cores, max_jobs, builders, verbose))

    results = []
    for owner, name in zip(plan.targets, names, strict=True):
        node = plan.nodes[owner]
        path = node.path
        link = out_link if len(names) == 1 else out_link.with_name(f"{out_link.name}-{name}")
        if not no_link and not building.link_result(link, path) and not copies:
            output.note(
                "The result is in a private store. `--out DIR` copies it to where programs can read it."
            )
        manifest = whole_manifest(nix.real_path(path)) if node.step else None
        if manifest:
            summary.print_summary(owner, manifest)
        if copies:
            plain_copy.copy_result(path, copies[name])
            output.note(f"Copied to {copies[name]}.")
        results.append({"name": name, "path": path, "manifest": manifest and manifest.as_json()})
    if as_json:
        output.print_json(results)
    else:
        print("\n".join(plan.nodes[owner].path for owner in plan.targets))

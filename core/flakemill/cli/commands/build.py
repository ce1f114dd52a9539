"""`flakemill build`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.cli.report import summary
from flakemill.errors import InvalidValueError
from flakemill.host import nix, output
from flakemill.host.builds import building
from flakemill.host.builds.this_machine import Settings
from flakemill.host.handover import plain_copy, replacing
from flakemill.host.project import flake, source_overrides
from flakemill.results.history import whole_manifest


def command(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME...", help="What to build.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Build every dataset.")] = False,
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
        str | None,
        typer.Option(metavar="DIR", help="Also copy the result to this folder. With --on, a bucket will do."),
    ] = None,
    on: options.On = None,
    cache: options.Cache = None,
    workers: Annotated[int | None, typer.Option(min=1, help="How many Slurm jobs to start.")] = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Build datasets or trainings, run their checks, and print their store paths.

    Example: flakemill build snli --src ~/data/snli
    """
    if not names and not everything:
        raise typer.BadParameter("name what to build, or give --all.", param_hint="NAME")
    root = flake.find_root(folder)
    declared = flake.listing(root).nodes if everything else {}
    names = [*(owner for owner in declared if owner.startswith("datasets.")), *(names or [])]
    if not names:
        raise InvalidValueError("--all: this flake declares no datasets.")
    if on and (max_jobs or builders):
        raise typer.BadParameter("it does not go with --on.", param_hint="--max-jobs, --builders")
    if not on and (workers or "://" in (out or "")):
        raise typer.BadParameter("it needs --on.", param_hint="--workers" if workers else "--out URL")
    sources = source_overrides.parse(src or [], names)
    planned = partial(building.planned, root, names, toolchain, mirror, sources=sources)
    plan = planned(for_workers=bool(on or cache))
    if toolchain is None:
        building.ask_for_a_toolchain(root, plan)
    named = {owner: owner.removeprefix("datasets.") for owner in plan.targets}
    copies = {owner: out if len(named) == 1 else f"{out}/{named[owner]}" for owner in named} if out else {}
    for copy in copies.values():
        if "://" not in copy:
            replacing.require_replaceable(Path(copy), read=False)
    settings = Settings(cores, max_jobs, builders, verbose)
    if on:
        from flakemill.host.handover.cluster_build import build_on

        flags = {"cache": cache, "workers": workers, "cores": cores or None}
        manifests = build_on(on, flags, root, plan, settings, copies)
    elif cache:
        from flakemill.host.cluster.driver import build_here

        plan = build_here(root, plan, planned, cache, settings)
    else:
        building.build(root, plan, settings)

    results = []
    for owner, name in named.items():
        path = plan.nodes[owner].path
        link = out_link if len(named) == 1 else out_link.with_name(f"{out_link.name}-{name}")
        if not on and not no_link and not building.link_result(link, path) and not copies:
            output.note(
                "The result is in a private store. `--out DIR` copies it to where programs can read it."
            )
        manifest = None
        if plan.nodes[owner].step:
            manifest = manifests[owner] if on else whole_manifest(nix.real_path(path))
        if manifest:
            summary.print_summary(owner, manifest)
        if plan.nodes[owner].checks:
            output.note(f"{owner}: its checks have passed.")
        if copies:
            if not on:
                plain_copy.copy_result(path, Path(copies[owner]))
            output.note(f"Copied to {copies[owner]}.")
        results.append({"name": name, "path": path, "manifest": manifest and manifest.as_json()})
    if as_json:
        output.print_json(results)
    else:
        print("\n".join(plan.nodes[owner].path for owner in plan.targets))

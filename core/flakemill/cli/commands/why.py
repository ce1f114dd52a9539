"""`flakemill why`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flakemill.cli import options
from flakemill.errors import BuildError
from flakemill.host import nix, output
from flakemill.host.build import last_build
from flakemill.host.build.last_build import Snapshot
from flakemill.host.compare.rebuild_reasons import reasons
from flakemill.host.project import flake, git_files, source_overrides


def _at_revision(root: Path, revision: str, owners: list[str], toolchain: str | None) -> Snapshot:
    commit = git_files.commit_of(root, revision)
    try:
        known = flake.ask(root, "list", revision=commit)["nodes"]
        names = [owner for owner in owners if owner in known]
        return last_build.snapshot(flake.plan(root, names, toolchain, revision=commit))
    except nix.NixError as error:
        raise BuildError(
            f"--since: the flake cannot be evaluated at {revision}: {error.summary()}"
        ) from error


def _report(owner: str, old: Snapshot, new: Snapshot, since: str | None) -> dict[str, Any]:
    node = new[owner]
    shards = list((node["shards"] or {}).values())
    absent = nix.missing([node["path"], *shards])
    return {
        "name": owner.removeprefix("datasets."),
        "path": node["path"],
        "since": since,
        "built": node["path"] not in absent,
        "reasons": reasons(owner, old, new) if owner in old else None,
        "shards": {"total": len(shards), "unbuilt": len(absent - {node["path"]})} if shards else None,
    }


def _print(report: dict[str, Any]) -> None:
    name, found, built = report["name"], report["reasons"], report["built"]
    since = f"since {report['since'] or 'its last build'}"
    if found:
        lines = [f"{name} has changed {since}, {'and is built' if built else 'so it will be rebuilt'}:"]
        lines += [f"  - {reason}" for reason in found]
    elif found is not None:
        lines = [f"{name}: nothing has changed {since}."]
        if not built:
            lines.append("The store does not hold its result, so it will be built all the same.")
    elif report["since"]:
        lines = [f"{name} is new {since}."]
    elif built:
        lines = [f"{name}: nothing will be rebuilt, as the store holds its result."]
    else:
        lines = [
            f"{name} will be built, and `flakemill build` has made no earlier one here to compare with. "
            "To compare with a commit, use --since HEAD."
        ]
    if report["shards"] and not built:
        lines.append(
            f"{report['shards']['unbuilt']:,} of {report['shards']['total']:,} shards will be built."
        )
    print(output.printable("\n".join(lines)))


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset or a training.")],
    since: Annotated[
        str | None, typer.Option(metavar="REV", help="Compare with this Git revision, not the last build.")
    ] = None,
    src: options.Sources = None,
    toolchain: options.Toolchain = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Say why a dataset will be rebuilt. Builds nothing.

    Example: flakemill why snli --since main
    """
    root = flake.find_root(folder)
    plan = flake.plan(root, [name], toolchain, source_overrides.parse(src or [], [name]))
    new = last_build.snapshot(plan)
    past = _at_revision(root, since, plan["targets"], toolchain) if since else None
    reports = []
    for owner in plan["targets"]:
        old = past if past is not None else (last_build.recall(root, owner) or {}).get("nodes", {})
        reports.append(_report(owner, old, new, since))
    if as_json:
        output.print_json(reports)
        return
    for report in reports:
        _print(report)

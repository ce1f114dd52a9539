"""`flakemill why`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from flakemill._sequences import listed
from flakemill.cli import options
from flakemill.host import output
from flakemill.host.inspection.root_causes import Cause, Report, explain, merged
from flakemill.host.project import flake, source_overrides

_NAMED = 6


def _cause_lines(causes: list[Cause], subjects: list[str]) -> Iterator[str]:
    for cause in causes:
        onward = f", and so {listed(cause['downstream'], _NAMED)}" if cause["downstream"] else ""
        affects = f" (affects {listed(cause['origins'], _NAMED)}{onward})"
        yield f"  - {cause['reason']}{affects if onward or cause['origins'] != subjects else ''}"


def _lines(reports: list[Report]) -> Iterator[str]:
    since = f"since {reports[0]['since'] or 'its last build'}"
    stale = {item["name"]: item["causes"] for item in reports[0]["to_freeze_again"]}
    for name, causes in stale.items():
        unknown = "To see how, compare with the commit that froze it: --since REV."
        yield f"{name} is frozen, and its inputs have changed{':' if causes else f'. {unknown}'}"
        yield from _cause_lines(causes or [], [name])
        yield (
            f"Nothing that needs it builds until you run `flakemill freeze {name}`. "
            "If that gives the same bytes, it rebuilds nothing else."
        )
    for built, outcome in ((False, "so it will be rebuilt"), (True, "and is built")):
        if changed := [report for report in reports if report["causes"] and report["built"] == built]:
            names = [report["name"] for report in changed]
            subject = names[0] if len(names) == 1 else f"Each of {listed(names, _NAMED)}"
            yield f"{subject} has changed {since}, {outcome}:"
            yield from _cause_lines(merged(cause for it in changed for cause in it["causes"]), names)
    for report in reports:
        if report["name"] in stale:
            continue
        if not report["causes"]:
            yield _without_cause(report, f"nothing {'else ' if stale else ''}has changed {since}")
        if report["frozen"]:
            yield f"{report['name']} is frozen, so what reads it depends on its content alone."
        if (shards := report["shards"]) and not report["built"]:
            of = f" of {report['name']}" if len(reports) > 1 else ""
            yield f"{shards['unbuilt']:,} of {shards['total']:,} shards{of} will be built."


def _without_cause(report: Report, unchanged: str) -> str:
    name, built = report["name"], report["built"]
    if report["causes"] is not None:
        absent = "\nThe store does not hold its result, so it will be built all the same."
        return f"{name}: {unchanged}.{'' if built else absent}"
    if report["since"]:
        return f"{name} is new since {report['since']}."
    if built:
        return f"{name}: nothing will be rebuilt, as the store holds its result."
    return (
        f"{name} will be built, and `flakemill build` has made no earlier one here to compare with. "
        "To compare with a commit, use --since HEAD."
    )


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
    plan = flake.plan(root, [name], toolchain, source_overrides.parse(src or [], [name]), allow_stale=True)
    reports = explain(root, plan, since, toolchain)
    if as_json:
        output.print_json(reports)
    else:
        print(output.printable("\n".join(_lines(reports))))

"""`flakemill doctor`."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from flakemill.cli import options
from flakemill.host import output
from flakemill.host.builds import gpu
from flakemill.host.inspection import health_checks

_STYLES = {"ok": "green", "warning": "bold yellow", "failed": "bold red", "skipped": "dim"}
_INDENT = " " * 20


def _print(name: str, finding: health_checks.Finding) -> None:
    lines = finding.detail + (f"\nFix: {finding.fix}" if finding.fix else "")
    rest = output.printable(lines).replace("\n", f"\n{_INDENT}")
    output.stdout.print(Text.assemble((f"{finding.status:9}", _STYLES[finding.status]), f"{name:11}", rest))


def command(
    gpu_hook: Annotated[
        bool, typer.Option("--gpu-hook", help="Only print the pre-build hook, to install on a GPU builder.")
    ] = False,
    on: options.On = None,
    cache: options.Cache = None,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
) -> None:
    """Check Nix, flakes, the sandbox, the toolchain, disk space, the GPU and the Hub, and give the fixes.

    Changes no settings. Exits with 1 if a check failed; a warning does not stand in the way of a build.
    With --on, it checks one of that cluster's nodes instead.

    Example: flakemill doctor --json
    """
    if gpu_hook:
        sys.stdout.buffer.write(os.fsencode(gpu.hook_text()))
        return
    if on:
        from flakemill.host.inspection import node_checks
    findings = {}
    for name, finding in node_checks.run_all(on, cache) if on else health_checks.run_all(folder):
        findings[name] = finding
        if not as_json:
            _print(name, finding)
    if as_json:
        output.print_json({name: asdict(finding) for name, finding in findings.items()})
    if any(finding.status == "failed" for finding in findings.values()):
        raise typer.Exit(1)

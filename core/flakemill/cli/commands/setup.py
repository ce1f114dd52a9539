"""`flakemill setup`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.host import library, output
from flakemill.host.builds.toolchains import provide_toolchains
from flakemill.host.nix import installation
from flakemill.host.project import flake
from flakemill.host.toolchain import locked


def _configure(asked: bool) -> None:
    lines = installation.absent_settings()
    if not lines:
        return
    path = installation.user_configuration()
    if not asked:
        output.warning(f"for a plain `nix build` in the sandbox, {path} needs:\n  " + "\n  ".join(lines))
        at_terminal = sys.stdin.isatty() and output.stderr.is_terminal
        if not (at_terminal and typer.confirm("Add these lines?", err=True)):
            output.note("Nothing was changed. `flakemill setup --configure-nix` adds them.")
            return
    installation.add_settings(lines)


def command(
    configure_nix: Annotated[
        bool, typer.Option("--configure-nix", help="Turn on flakes and the sandbox in your own nix.conf.")
    ] = False,
    folder: options.Flake = Path(),
    verbose: options.Verbose = False,
) -> None:
    """Install Nix if it is missing, and fetch the locked toolchain.

    Inside a project, this is the toolchain of the flakemill that the project pins, with its packages.

    Example: flakemill setup --configure-nix
    """
    root = flake.find_project(folder)
    installation.ensure_nix()
    installation.check_version()
    _configure(configure_nix)
    if not installation.supports_locked():
        output.note("The locked toolchain is for x86-64 Linux. Here, Nix fetches what it needs from nixpkgs.")
        return
    if root is None or root == library.folder():
        locked.ensure_locked(locked.own_downloads("cli.downloads"))
    if root is not None:
        provide_toolchains(root)
    output.note("Nix and the locked toolchain are ready.")

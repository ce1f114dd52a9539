"""The entry point: finds the command, and turns our errors into a message and an exit status."""

import gc
import io
import os
import sys
import warnings
from functools import cache
from importlib import import_module
from typing import Annotated

import typer

from flakemill.errors import FlakemillError
from flakemill.host import nix, output
from flakemill.host.nix import stores

# Each is a module of `commands` with a function named `command`.
COMMANDS = (
    "setup",
    "init",
    "pin",
    "lock",
    "list",
    "try",
    "build",
    "show",
    "dropped",
    "trace",
    "sql",
    "verify",
    "diff",
    "why",
    "freeze",
    "gc",
    "export",
    "archive",
    "restore",
    "doctor",
)


def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Reproducible dataset preparation for machine learning, on Nix flakes."""


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        from importlib.metadata import version

        print(f"flakemill {version('flakemill')}")
        return
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or NumPy would spin a thread on each core
    # Without markup, as help such as [/PATH] and what users type hold square brackets.
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_options)
    # Importing only the command that was asked for keeps a build with nothing to do quick.
    for name in [name for name in COMMANDS if [name] == sys.argv[1:2]] or COMMANDS:
        app.command(name)(import_module(f"flakemill.cli.commands.{name}").command)
    warn_once = cache(output.warning)
    warnings.showwarning = lambda message, *_, **__: warn_once(str(message))  # with no place in our code
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Data may hold any character, and the terminal's encoding may not.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        stores.choose()
        app(prog_name="flakemill")
    except (FlakemillError, OSError) as error:
        is_verbose = {"--verbose", "-v"} & set(sys.argv)
        output.error(error.said if is_verbose and isinstance(error, nix.NixError) else str(error))
        sys.exit(1)
    finally:
        gc.freeze()  # or taking the interpreter down would be a good part of a short command

"""Having Nix evaluate a flake or a file."""

import json
from pathlib import Path
from typing import Any

from flakemill.host.nix import programs


def evaluate(attribute: str, function: str, *, cwd: Path, impure: bool, write_lock: bool) -> Any:
    """The value of `function`, a Nix expression, for a flake's attribute."""
    flags = ["--no-warn-dirty", "--show-trace", "--option", "download-attempts", "2"]
    flags += ["--impure"] * impure + ["--no-write-lock-file"] * (not write_lock)
    return json.loads(programs.run("nix", "eval", "--json", *flags, attribute, "--apply", function, cwd=cwd))


def evaluate_file(file: Path, attribute: str, **arguments: str) -> Any:
    given = [word for name, value in arguments.items() for word in ("--argstr", name, value)]
    options = ["--eval", "--strict", "--json", "--read-write-mode", "--attr", attribute]
    return json.loads(programs.run("nix-instantiate", *options, *given, str(file)))


def flake_metadata(reference: str, *, cwd: Path) -> dict[str, Any]:
    return dict(json.loads(programs.run("nix", "flake", "metadata", "--json", reference, cwd=cwd)))

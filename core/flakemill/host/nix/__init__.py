"""The only code that calls Nix."""

from flakemill.host.nix.programs import (
    NixError,
    add_fixed,
    add_root,
    command,
    missing,
    name_of,
    own_caches,
    plain,
    real_path,
    run,
    settings,
    substituter_flags,
    version,
)

__all__ = [
    "NixError",
    "add_fixed",
    "add_root",
    "command",
    "missing",
    "name_of",
    "own_caches",
    "plain",
    "real_path",
    "run",
    "settings",
    "substituter_flags",
    "version",
]

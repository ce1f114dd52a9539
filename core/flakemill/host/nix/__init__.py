"""The only code that calls Nix."""

from flakemill.host.nix.programs import (
    NixError,
    command,
    own_caches,
    run,
    settings,
    substituter_flags,
    version,
    version_line,
)
from flakemill.host.nix.store_paths import add_fixed, add_root, keep, missing, name_of, real_path

__all__ = [
    "NixError",
    "add_fixed",
    "add_root",
    "command",
    "keep",
    "missing",
    "name_of",
    "own_caches",
    "real_path",
    "run",
    "settings",
    "substituter_flags",
    "version",
    "version_line",
]

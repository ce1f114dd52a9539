"""Telling, from inside a build, whether Nix has put it in the sandbox."""

import os
import sys

from flakemill.errors import BuildError

WARNING = (
    "BUILT WITHOUT NIX'S SANDBOX. The commands could reach the network and this machine's files, so the "
    "result may be stale or not reproducible. `flakemill doctor` says how to make the sandbox work."
)


def require(owner: str) -> None:
    """Nix gives a build the same store path with and without its sandbox, so the builder has to refuse."""
    if not _is_sandboxed():
        raise BuildError(
            f"{owner}: Nix ran this step without its sandbox. Put `sandbox = true` in nix.conf (with a "
            "daemon: /etc/nix/nix.conf, then restart it), or use `flakemill build`. On a machine that "
            f"cannot have a sandbox, build .#unsandboxed.{owner}, which has other store paths."
        )


def _is_sandboxed() -> bool:
    if sys.platform == "darwin":
        return not os.access("/Users", os.R_OK)
    # On Linux the sandbox has its own process tree, and by default its own /build.
    return os.getpid() == 1 or os.environ.get("NIX_BUILD_TOP") == "/build"

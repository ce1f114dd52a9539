"""Making a project ready for a plain `nix build`."""

from pathlib import Path

from flakemill.host import nix, output
from flakemill.host.builds import store_usage
from flakemill.host.project import flake
from flakemill.host.toolchain import declared, locked


def provide_toolchains(root: Path) -> None:
    """Put the project's locked toolchain in the store, with the packages of every step."""
    toolchains = declared.toolchains(root, [{}])
    locked.ensure_locked(toolchains[0])
    try:
        toolchains += declared.toolchains(root, declared.requests(root).values())
    except nix.NixError as error:
        if flake.ask(root, "toolchain") != "nixpkgs":
            raise
        output.warning(f"for `--toolchain locked`: {error}")
    for downloads in toolchains[1:]:
        locked.ensure_locked(downloads)
    # So that `flakemill gc` in another project leaves them.
    with store_usage.opened(root):
        nix.keep(
            store_usage.folder(root) / "setup", (it["path"] for each in toolchains for it in each["built"])
        )

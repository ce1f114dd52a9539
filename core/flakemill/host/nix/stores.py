"""Which Nix store is in use, what it lets this user do, and what it has left to build."""

import getpass
import grp
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from flakemill.host import output
from flakemill.host.nix import programs, store_paths
from flakemill.host.nix.realise import Log, attempt


def private_folder() -> Path:
    """Where newer versions of Nix put a private store by themselves, so that both use one."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "nix", "root")


def _state_folder() -> Path:
    return Path(os.environ.get("NIX_STATE_DIR") or "/nix/var/nix")


def _has_daemon() -> bool:
    socket = os.environ.get("NIX_DAEMON_SOCKET_PATH") or _state_folder() / "daemon-socket/socket"
    return os.access(socket, os.W_OK)


def choose() -> None:
    """Give a private store to a user who can use neither /nix nor a daemon, and who named no store."""
    if sys.platform != "linux" or os.geteuid() == 0 or os.environ.get("NIX_REMOTE"):
        return
    if os.access(_state_folder(), os.W_OK) or _has_daemon() or not shutil.which("nix"):
        return
    if programs.settings()["store"] not in ("", "auto"):
        return
    folder = private_folder()
    if not folder.exists():
        output.note(
            f"You cannot write to /nix and no Nix daemon is open to you, so flakemill uses a private store, "
            f"{folder}. To move it, or for plain `nix` to use it, set `store = FOLDER` in nix.conf."
        )
        folder.mkdir(parents=True)
    os.environ["NIX_REMOTE"] = str(folder.resolve())
    programs.settings.cache_clear()


def ping() -> None:
    programs.run("nix", "store", "ping")


def build_folder() -> tuple[Path, str]:
    """Where Nix runs builds, and the setting that moves it."""
    named = programs.settings().get("build-dir")
    if named or programs.version() >= (2, 30):
        return Path(
            named or store_paths.real_path(str(_state_folder() / "builds"))
        ), "`build-dir` in nix.conf"
    own = None if uses_daemon() else os.environ.get("TMPDIR")
    return Path(own or "/tmp"), "TMPDIR (a daemon's own, if there is one)"


def uses_daemon() -> bool:
    store = programs.settings()["store"]
    if store in ("", "auto"):
        return not os.access(_state_folder(), os.W_OK) and _has_daemon()
    return bool(re.match(r"daemon\b|unix://", store))


@cache
def is_trusted() -> bool:
    """Whether this user's settings count. A daemon drops most of them unless it trusts the user."""
    if not uses_daemon():
        return True
    with suppress(programs.NixError, KeyError):
        return bool(json.loads(programs.run("nix", "store", "ping", "--json"))["trusted"])
    # An older daemon does not say, but it reads the same /etc/nix/nix.conf.
    groups = {os.getegid(), *os.getgroups()}
    names = {
        "*",
        getpass.getuser(),
        *(f"@{each.gr_name}" for each in grp.getgrall() if each.gr_gid in groups),
    }
    return not names.isdisjoint(programs.settings()["trusted-users"])


def warn_of_ignored_builders(builders: str | None) -> None:
    if builders and not is_trusted():
        output.warning(
            "the Nix daemon ignores --builders from a user whom it does not trust. In /etc/nix/nix.conf, "
            "set `builders` or add yourself to `trusted-users`, then restart the daemon."
        )


def _dry_run(derivations: Sequence[str], flags: Sequence[str]) -> list[str]:
    """The derivations that Nix would build, and the other paths, which it would copy from a cache."""
    command = ["nix-store", "--realise", "--dry-run", *flags]
    said = "".join(programs.complete(*command, *batch).stderr for batch in programs.batches(derivations))
    return re.findall(r"(?m)^ +(/\S+)$", programs.plain(said))


def take_from_caches(derivations: Sequence[str], *, verbose: bool = False) -> None:
    """Copy what the user's binary caches hold. Only trying tells, as a dry run looks at no signature."""
    # Nix's own cache holds no datasets, and asking it costs seconds on a closed network.
    if not programs.own_caches():
        return
    flags = programs.substituter_flags()
    if offered := [path for path in _dry_run(derivations, flags) if not path.endswith(".drv")]:
        attempt(offered, Log({}, verbose, set()), ["--keep-going", *flags])  # what fails is built later


def must_be_built(derivations: Sequence[str]) -> bool:
    """Whether the store and the user's binary caches together lack something for these."""
    return any(path.endswith(".drv") for path in _dry_run(derivations, programs.substituter_flags()))


def unbuilt(*derivations: str) -> frozenset[str]:
    """The derivations that are left to build for these."""
    listed = _dry_run(derivations, ["--option", "substitute", "false"])
    return frozenset(path for path in listed if path.endswith(".drv"))

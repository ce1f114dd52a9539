"""Nix on this machine: installing it, and turning on flakes and the sandbox."""

import getpass
import os
import platform
import shutil
import subprocess
from pathlib import Path

from flakemill._files import atomic_write
from flakemill.errors import BuildError
from flakemill.host import output
from flakemill.host.nix import programs

OLDEST_NIX = (2, 8)
INSTALLER = "https://nixos.org/download/"
# Where the official installer puts Nix. Only a new login shell has these on PATH.
PROFILES = ("/nix/var/nix/profiles/default/bin", "~/.nix-profile/bin")
FLAKES = "extra-experimental-features = nix-command flakes"
SANDBOX = ["sandbox = true"]


def supports_locked() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def user_configuration() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "nix", "nix.conf")


def system_configuration() -> Path:
    return Path(os.environ.get("NIX_CONF_DIR") or "/etc/nix", "nix.conf")


def profile_with_nix() -> str | None:
    return next((it for it in map(os.path.expanduser, PROFILES) if shutil.which("nix", path=it)), None)


def ensure_nix() -> None:
    """Put Nix on PATH, installing it on Debian if need be. An existing Nix is left as it is."""
    if shutil.which("nix"):
        return
    if profile := profile_with_nix():
        os.environ["PATH"] = f"{profile}{os.pathsep}{os.environ.get('PATH', '')}"
    else:
        _install_from_debian()


def _as_root(*command: str, text: str = "") -> subprocess.CompletedProcess[str]:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    return subprocess.run([*sudo, *command], input=text, capture_output=True, text=True, errors="replace")


def _install_from_debian() -> None:
    is_root = os.geteuid() == 0
    if not shutil.which("apt-get") or not (is_root or shutil.which("sudo")):
        raise BuildError(
            f"Nix is not installed. Install it with the official installer, at {INSTALLER}, "
            "then run `flakemill setup`."
        )
    had_system_configuration = system_configuration().exists()
    output.note("Nix is missing, so flakemill is installing Debian's nix-bin.")
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    _as_root(*apt, "update")  # one unreachable repository need not be the one that has Nix
    # The second package makes the build users, and the daemon for everyone but root.
    done = _as_root(*apt, "install", "--yes", "--no-install-recommends", "nix-bin", "nix-setup-systemd")
    if done.returncode != 0 or not shutil.which("nix"):
        raise BuildError(
            f"apt-get could not install Nix:\n{done.stderr.strip()[-2000:]}\n"
            f"The official installer is at {INSTALLER}."
        )
    if not had_system_configuration:
        # The package has just made this file, with the sandbox off. A daemon heeds no other.
        lines = _block([FLAKES, *SANDBOX])
        if _as_root("tee", "-a", str(system_configuration()), text=lines).returncode == 0:
            output.note(f"Turned on flakes and the sandbox in {system_configuration()}.")
    if not is_root:
        _as_root("systemctl", "try-restart", "nix-daemon.service")
        _as_root("usermod", "--append", "--groups", "nix-users", getpass.getuser())
        raise BuildError(
            "Nix is installed, and you have joined the group nix-users, which may use it. "
            "For that to take effect run `newgrp nix-users` or log in again, then repeat this command."
        )


def _block(lines: list[str]) -> str:
    return "\n".join(["", "# Added by flakemill setup.", *lines, ""])


def check_version() -> None:
    if programs.version() < OLDEST_NIX:
        found = ".".join(map(str, programs.version()))
        raise BuildError(f"flakemill needs Nix 2.8 or later, and this is {found}. See {INSTALLER}.")


def absent_settings() -> list[str]:
    """The lines that nix.conf lacks for a plain `nix build` to work, in the sandbox."""
    has_sandbox = programs.settings()["sandbox"] is True
    # Without our usual flag: `nix eval` needs nix-command, and the builtin exists only with flakes.
    probe = ["nix", "eval", "--store", "dummy://", "--expr", "builtins ? getFlake"]
    has_flakes = subprocess.run(probe, capture_output=True, text=True).stdout.strip() == "true"
    return [*([] if has_flakes else [FLAKES]), *([] if has_sandbox else SANDBOX)]


def add_settings(lines: list[str]) -> None:
    """Append to the user's own nix.conf. Later lines win, so nothing in it needs to change."""
    path = user_configuration().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    before = path.read_bytes() if path.exists() else b""
    mode = path.stat().st_mode if path.exists() else 0o644  # it may hold access tokens
    with atomic_write(path) as file:
        os.fchmod(file.fileno(), mode)
        file.write(before + _block(lines).encode())
    output.note(f"Added to {path}:\n  " + "\n  ".join(lines))

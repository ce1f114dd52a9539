"""Running Nix's programs."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flakemill.errors import BuildError

_PATHS_PER_CALL = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class NixError(BuildError):
    """A Nix program failed. The message is its last error, without the trace that leads to it."""

    def __init__(self, said: str) -> None:
        self.said = said  # all that it wrote to standard error
        text = re.split(r"\n\s*\n\s+(?:at |… )|\n\s*\(use '--show-trace'", said.rpartition("error: ")[2])[0]
        super().__init__(re.sub(r"(?m)^ {7}", "", text).strip().removeprefix("flakemill: "))


def plain(text: str) -> str:
    return _COLOUR.sub("", text)


def command(program: str, *arguments: str) -> list[str]:
    """The command line for `nix` or `nix-store`, with flakes on whatever the configuration says."""
    found = shutil.which(program)
    if found is None:
        raise BuildError("Nix is not installed, or not on PATH. Run `flakemill setup`.")
    return [found, "--extra-experimental-features", "nix-command flakes", *arguments]


def run(program: str, *arguments: str, cwd: Path | None = None) -> str:
    """Run a Nix program and return its standard output."""
    return complete(program, *arguments, cwd=cwd).stdout


def complete(program: str, *arguments: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command(program, *arguments),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise NixError(plain(done.stderr))
    return done


def batches(paths: Iterable[str]) -> list[list[str]]:
    """Groups that fit on a command line."""
    listed = list(paths)
    return [listed[start : start + _PATHS_PER_CALL] for start in range(0, len(listed), _PATHS_PER_CALL)]


def version_line() -> str:
    return run("nix", "--version").splitlines()[0]


@cache
def version() -> tuple[int, ...]:
    """The number after the brackets, as in "nix (Determinate Nix 3.6.2) 2.29.0". Lix counts on from 2.90."""
    number = version_line().partition(")")[2]
    return tuple(int(part) for part in re.findall(r"\d+", number)[:2])


@cache
def settings() -> dict[str, Any]:
    """Nix's configuration, by name."""
    return {name: entry["value"] for name, entry in json.loads(run("nix", "show-config", "--json")).items()}


def own_caches() -> list[str]:
    """The binary caches in use, apart from Nix's default one."""
    caches = settings()["substituters"]
    return [cache for cache in caches if not (urlsplit(cache).hostname or "").endswith(".nixos.org")]


def substituter_flags() -> list[str]:
    """Nix's options for leaving out its default binary cache, which has nothing from the locked toolchain.

    On a closed network, Nix would otherwise wait for it. The user's own caches stay.
    """
    own = own_caches()
    return [] if own == settings()["substituters"] else ["--option", "substituters", " ".join(own)]

"""Running Nix's programs."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from flakemill.errors import BuildError

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class NixError(BuildError):
    """A Nix program failed. The message is all that it wrote to standard error."""

    def summary(self) -> str:
        """The last error, without the trace that leads to it."""
        text = str(self).rpartition("error: ")[2]
        text = re.split(r"\n\s*\n\s+(?:at |… )|\n\s*\(use '--show-trace'", text)[0]
        return re.sub(r"(?m)^ {7}", "", text).strip().removeprefix("flakemill: ")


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
    return done.stdout


@cache
def version() -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", run("nix", "--version"))[:2])


def missing(paths: Iterable[str]) -> set[str]:
    """Those of the store paths that the store does not hold."""
    wanted = list(paths)
    return set(run("nix-store", "--check-validity", "--print-invalid", *wanted).split()) if wanted else set()


def add_fixed(paths: Sequence[Path], *, recursive: bool) -> list[str]:
    """Add files or trees under their own names, as a fixed-output derivation would have made them."""
    mode = ["--recursive"] if recursive else []
    return run("nix-store", "--add-fixed", *mode, "sha256", *map(str, paths)).split()


def add_root(link: Path, path: str) -> None:
    """Keep a store path from the garbage collector for as long as `link` exists."""
    link.parent.mkdir(parents=True, exist_ok=True)
    run("nix-store", "--realise", path, "--add-root", str(link), "--indirect")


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


def name_of(path: str) -> str:
    """A store path's or a derivation's name, without the hash."""
    return Path(path).name.partition("-")[2].removesuffix(".drv")


def real_path(path: str) -> Path:
    """Where a store path lies on disk, which in a private store is below that store's folder."""
    store = settings()["store"]
    root = store if store.startswith(("/", "./")) else parse_qs(store.partition("?")[2]).get("root", ["/"])[0]
    return Path(root.partition("?")[0], path.lstrip("/"))

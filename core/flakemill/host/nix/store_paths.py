"""Asking about store paths, adding them, and keeping them from the garbage collector."""

import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from flakemill.host.nix import programs

_LIST = """{ file }: builtins.toFile "flakemill-roots" (
  builtins.concatStringsSep "\\n" (map builtins.storePath (builtins.fromJSON (builtins.readFile file)))
)"""
# The places on disk that Nix has vouched for. Each call of Nix takes 30 ms, so it is asked about a path once.
_whole: set[str] = set()


def _lines(arguments: Sequence[str], paths: Iterable[str]) -> list[str]:
    outputs = [programs.run("nix-store", *arguments, *batch) for batch in programs.batches(paths)]
    return "".join(outputs).splitlines()


def query(question: str, paths: Iterable[str]) -> list[str]:
    """The lines of `nix-store --query --QUESTION`."""
    return _lines(["--query", f"--{question}"], paths)


def missing(paths: Iterable[str]) -> set[str]:
    """Those of the store paths that the store does not hold."""
    top = str(real_path("/")).rstrip("/")
    absent, unsure = set(), set()
    for path in paths:
        if not os.path.lexists(top + path):
            absent.add(path)
            _whole.discard(top + path)
        elif top + path not in _whole:  # an interrupted build may have left it
            unsure.add(path)
    absent.update(_lines(["--check-validity", "--print-invalid"], unsure))
    _whole.update(top + path for path in unsure - absent)
    return absent


def altered(paths: Iterable[str]) -> list[str]:
    """Those of the store's paths whose content is no longer what Nix recorded."""
    found = []
    for batch in programs.batches(paths):
        try:
            programs.run("nix-store", "--verify-path", *batch)
        except programs.NixError as error:
            if not (named := [path for path in batch if Path(path).name in error.said]):
                raise
            found += named
    return found


def add_fixed(paths: Sequence[Path], *, recursive: bool) -> list[str]:
    """Add files or trees under their own names, as a fixed-output derivation would have made them."""
    return _lines(["--add-fixed", *(["--recursive"] if recursive else []), "sha256"], map(str, paths))


def add_root(link: Path, path: str) -> None:
    """Keep a store path from the garbage collector for as long as `link` exists."""
    link.parent.mkdir(parents=True, exist_ok=True)
    programs.run("nix-store", "--realise", path, "--add-root", str(link), "--indirect")


def keep(link: Path, paths: Iterable[str]) -> None:
    """As `add_root`, for any number of paths. The link leads to a list of them in the store."""
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(sorted(set(paths)), file)
        file.flush()
        options = ["--eval", "--json", "--read-write-mode", "--argstr", "file", file.name]
        listing: str = json.loads(programs.run("nix-instantiate", *options, "--expr", _LIST))
    add_root(link, listing)


def delete(paths: Iterable[str]) -> None:
    """Delete these and whatever refers to them. Nix refuses if a root or a running build needs one."""
    _lines(["--delete"], paths)


def delete_unchecked(paths: Iterable[str]) -> None:
    """As `delete`, for a store that only we use. It spares Nix the search of every process for roots."""
    _lines(["--delete", "--ignore-liveness"], paths)


def name_of(path: str) -> str:
    """A store path's or a derivation's name, without the hash."""
    return path.rpartition("/")[2].partition("-")[2].removesuffix(".drv")


def real_path(path: str) -> Path:
    """Where a store path lies on disk, which in a private store is below that store's folder."""
    store = programs.settings()["store"]
    parts = urlsplit(store)
    if parts.scheme == "local" and parts.path:
        root = unquote(parts.path)
    elif store.startswith(("/", "./", "../")):
        root = store.partition("?")[0]
    else:
        root = parse_qs(parts.query).get("root", ["/"])[0]
    return Path(root, path.lstrip("/"))


def launcher(program: str) -> list[str]:
    """What goes before a program of the store. A private store's paths exist only for what Nix starts."""
    if str(real_path(program)) == program:
        return []
    return programs.command("nix", "shell", "--offline", program, "--command")

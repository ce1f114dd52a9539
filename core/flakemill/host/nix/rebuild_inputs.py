"""The store paths from which a derivation can be built again with no network."""

import ast
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flakemill.builder.narhash import sri
from flakemill.host.nix import programs

_PATHS_PER_CALL = 4000  # well inside the limit on a command line


def _in_batches(program: str, arguments: Sequence[str], paths: Sequence[str]) -> list[str]:
    starts = range(0, len(paths), _PATHS_PER_CALL)
    return [programs.run(program, *arguments, *paths[start : start + _PATHS_PER_CALL]) for start in starts]


def _read(derivation: str) -> tuple[Any, ...]:
    """The file's own syntax is the same in every Nix, unlike its JSON, and is also a Python literal."""
    text = programs.real_path(derivation).read_text(encoding="latin-1")
    fields: tuple[Any, ...] = ast.literal_eval(text.removeprefix("Derive"))
    return fields


def _is_signed(path: str) -> bool:
    info = json.loads(programs.run("nix", "path-info", "--json", path))
    return bool((info[path] if isinstance(info, dict) else info[0]).get("signatures"))


def leaves(derivation: str) -> dict[str, str]:
    """What cannot be built from the rest, each with its derivation: downloads, and packages of nixpkgs.

    Local sources and scripts are left out, as evaluating the flake makes them again.
    """
    found: dict[str, str] = {}
    seen: set[tuple[str, str]] = set()
    waiting = [(derivation, "out")]
    while waiting:
        if (item := waiting.pop()) in seen:
            continue
        seen.add(item)
        outputs, inputs, *_, variables = _read(item[0])
        path, fixed_hash = next((path, digest) for name, path, _, digest in outputs if name == item[1])
        given = dict(variables)
        # Building a package from its sources would mean building all of nixpkgs' compilers first.
        is_package = not fixed_hash and "stdenv" in json.loads(given.get("__json", "{}")) | given
        if is_package:
            programs.run("nix-store", "--realise", f"{item[0]}!{item[1]}")
        if fixed_hash or (is_package and _is_signed(path)):
            found[path] = item[0]
        else:
            waiting += [(other, name) for other, names in inputs for name in names]
    return found


def realise(derivations: Sequence[str]) -> None:
    _in_batches("nix-store", ["--realise"], derivations)


def closure(paths: Sequence[str]) -> list[str]:
    return sorted({*"".join(_in_batches("nix-store", ["--query", "--requisites"], paths)).split()})


def source_path(nar_hash: str) -> str:
    """Where Nix keeps the flake or the input that has this hash."""
    arguments = ["--print-fixed-path", "--recursive", "sha256", sri(nar_hash), "source"]
    return programs.run("nix-store", *arguments).strip()


def copy_to_cache(paths: Sequence[str], folder: Path) -> None:
    """Write these paths as an uncompressed binary cache."""
    _in_batches("nix", ["copy", "--to", f"{folder.absolute().as_uri()}?compression=none"], paths)


def copy_from_cache(folder: Path, paths: Sequence[str]) -> None:
    """Nix takes only what its content or a trusted signature vouches for."""
    _in_batches("nix", ["copy", "--from", folder.absolute().as_uri()], paths)

"""The store paths from which a derivation can be built again with no network, and moving them."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

from flakemill.host.nix import derivations, programs


def leaves(starts: Iterable[str]) -> dict[str, str]:
    """What cannot be built from the rest, each with its derivation: downloads, and packages of nixpkgs.

    Local sources and scripts are left out, as evaluating the flake makes them again.
    """
    found: dict[str, str] = {}
    entered = set(starts)
    waiting = list(entered)
    while waiting:
        path = waiting.pop()
        if (facts := derivations.read(path)).is_fixed:
            found[facts.outputs[0]] = path
            continue
        for other in facts.derivations:
            if packages := _from_a_cache(path, other):
                found |= dict.fromkeys(packages, other)
            elif other not in entered:
                entered.add(other)
                waiting.append(other)
    return found


def _from_a_cache(path: str, other: str) -> list[str]:
    """Building such a package from its sources would mean building all of nixpkgs' compilers first."""
    if not derivations.read(other).is_package or derivations.read(other).is_fixed:
        return []
    realise([other])
    outputs = derivations.outputs_taken(path, other) or derivations.read(other).outputs
    described = json.loads(programs.run("nix", "path-info", "--json", *outputs))
    entries = described.values() if isinstance(described, dict) else described  # a list before Nix 2.19
    return outputs if all(entry.get("signatures") for entry in entries) else []


def realise(paths: Iterable[str]) -> None:
    for batch in programs.batches(paths):
        programs.run("nix-store", "--realise", *batch)


def source_path(nar_hash: str) -> str:
    """Where Nix keeps the flake or the input that has this hash."""
    return programs.run(
        "nix-store", "--print-fixed-path", "--recursive", "sha256", nar_hash, "source"
    ).strip()


def store_input(pin: dict[str, object]) -> None:
    """Copy a flake's input, as its lock describes it, to its `source_path`."""
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({key: value for key, value in pin.items() if key != "dir"}, file)
        file.flush()
        tree = f"builtins.fetchTree (builtins.fromJSON (builtins.readFile {json.dumps(file.name)}))"
        copy = f'builtins.path {{ path = ({tree}).outPath; name = "source"; }}'
        programs.run("nix", "eval", "--impure", "--offline", "--raw", "--expr", copy)


def copy_to_cache(paths: Iterable[str], folder: Path) -> None:
    """Write these paths as an uncompressed binary cache."""
    _copy("--to", folder, paths)


def copy_from_cache(folder: Path, paths: Iterable[str]) -> None:
    """Nix takes only what its content or a trusted signature vouches for."""
    _copy("--from", folder, paths)


def _copy(direction: str, folder: Path, paths: Iterable[str]) -> None:
    folder.mkdir(exist_ok=True)
    # Through a link, as versions of Nix disagree on how a URL spells a folder with a space in its name.
    with tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, "cache")).symlink_to(folder.absolute())
        for batch in programs.batches(paths):
            programs.run("nix", "copy", direction, f"file://{link}?compression=none", *batch)

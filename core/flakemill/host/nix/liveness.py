"""Which of some store paths nothing else uses, found without Nix's garbage collector."""

import os
from collections.abc import Iterable, Set
from pathlib import Path

from flakemill.host.nix import derivations, programs
from flakemill.host.nix.store_paths import missing, name_of, query


def _held_by(paths: Set[str]) -> set[str]:
    """All that stays when these do. A result keeps its derivation, and with it its scripts."""
    held: set[str] = set()
    while paths:
        new = set(query("requisites", paths)) - held
        held |= new
        more = {path for path in query("deriver", new) if path.startswith("/")}
        if programs.settings()["keep-outputs"]:
            more |= {out for path in new if path.endswith(".drv") for out in derivations.read(path).outputs}
        paths = more - held - missing(more - held)
    return held


def _plain(link: str | Path) -> str:
    return f"{os.path.realpath(Path(link).parent)}/{Path(link).name}"


def _leftovers(referrers: Set[str], candidates: Set[str]) -> set[str]:
    """Our bookkeeping that holds no result: derivations that were never built, and lists of roots."""
    ours = {path: derivations.read(path) for path in referrers if path.endswith(".drv")}
    outputs = {out for each in ours.values() for out in each.outputs} - candidates
    built = outputs - missing(outputs)
    unbuilt = {path for path, each in ours.items() if not each.is_package and built.isdisjoint(each.outputs)}
    return unbuilt | {path for path in referrers if name_of(path) == "flakemill-roots"}


def unused(candidates: Set[str], needed: Set[str], released: Iterable[Path]) -> list[str]:
    """The candidates that can go once the `released` roots have, in an order in which Nix deletes them.

    A path stays if `needed` or another root leads to it, or if a path that is no candidate refers to it.
    """
    candidates = candidates - _held_by(needed)
    referrers = set(query("referrers-closure", candidates)) - candidates
    candidates |= _leftovers(referrers, candidates)
    ignored = set(map(_plain, released))
    roots = (line.rpartition(" -> ") for line in query("roots", candidates))
    rooted = {path for link, _, path in roots if _plain(link) not in ignored}
    dead = candidates - _held_by(needed | rooted | (referrers - candidates))
    users_first = [path for path in reversed(dict.fromkeys(query("requisites", dead))) if path in dead]
    # Nix keeps a derivation for as long as its result, and a script for as long as its derivation.
    recipes = set(query("requisites", (path for path in dead if path.endswith(".drv"))))
    return sorted(users_first, key=recipes.__contains__)

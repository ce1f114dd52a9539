"""From a NAME or a PATH on the command line to a result on disk. Nothing is built."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import typer

from flakemill.errors import BuildError, MissingFileError
from flakemill.host import nix, output
from flakemill.host.builds import last_build
from flakemill.host.project import flake, source_overrides, unseen_files
from flakemill.host.project.plan import Plan, Source, family_of
from flakemill.results import manifest
from flakemill.results.result import Result

_NAME = re.compile(
    r"(\.#)?[A-Za-z0-9_-]+|(\.#)?(datasets|trainings)\.[A-Za-z0-9_.-]+"
    # An entry of `configurations`, as opposed to a mistyped file name.
    r"|[A-Za-z0-9_-]+\.(?!(pkl|pickle|bin|idx|jsonl?|parquet|arrow|csv|tsv|txt)$)[A-Za-z0-9_-]+"
)


@dataclass
class Located:
    path: Path
    owner: str | None = None
    source: Source | None = None  # as the flake declares it
    inputs: list[Path] = field(default_factory=list)
    steps: dict[str, str] = field(default_factory=dict)  # the derivation behind each result's store path
    frozen: dict[str, bool] | None = None  # with whether it is `stale`
    has_data: bool = True  # or the folder holds only the manifest


def is_name(argument: str, folder: Path) -> bool:
    """A word is a path if there is such a file, unless the flake declares it too: `./word` is the path."""
    if not _NAME.fullmatch(argument):
        return False
    path = Path(argument)
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_dir():
        return False
    try:
        owners = flake.listing(flake.find_root(folder)).nodes
    except (MissingFileError, BuildError):
        return False
    declared = {*owners, *map(family_of, owners)}
    return any(owner in declared for owner in (argument, f"datasets.{argument}", f"trainings.{argument}"))


def is_sent_folder(argument: str, folder: Path) -> bool:
    """Whether `verify` was given a folder. A word is one only if it names a folder with a manifest."""
    if not _NAME.fullmatch(argument):
        return True
    return Path(argument, manifest.NAME).is_file() and not is_name(argument, folder)


def _at_path(argument: str) -> Located:
    path = Path(argument)
    real = os.path.realpath(path)
    if not path.exists() and real.startswith("/nix/store/"):
        path = nix.real_path(real)
    if not path.exists():
        raise MissingFileError(f"{argument} does not exist. Give the name of a dataset, or a result's path.")
    return Located(path)


def root_for(name: str, folder: Path) -> Path:
    try:
        return flake.find_root(folder)
    except MissingFileError as error:
        raise MissingFileError(f"There is no file {name}, so it is taken for a name. {error}") from None


def current_result(root: Path, plan: Plan, owner: str) -> Result:
    """That of the flake as it is now. An older one never stands in."""
    owners, name = plan.behind([owner]), owner.removeprefix("datasets.")
    if stale := [other.removeprefix("datasets.") for other in owners if plan.nodes[other].is_stale]:
        raise BuildError(
            f"{stale[0]} is frozen, and its inputs have changed since. Run `flakemill freeze {stale[0]}`."
        )
    # Nix would name the result of the files that it sees, and not of those on disk.
    unseen_files.check(root, plan, owners)
    if nix.missing([plan.nodes[owner].path]):
        raise MissingFileError(
            f"{name} is not built as the flake now declares it. Run `flakemill build {name}`."
        )
    return Result(nix.real_path(plan.nodes[owner].path))


def _latest(root: Path, plan: Plan, owner: str, name: str, flags: list[str]) -> Located:
    """The current result or, with a note, the one that was built last. `flags` are those that chose it."""
    paths = {other: node.path for other, node in plan.nodes.items()}
    absent, source = nix.missing(paths.values()), plan.nodes[owner].src
    for other, node in plan.nodes.items():
        if node.is_stale:
            output.warning(
                f"{other} is frozen, and its inputs have changed since. See `flakemill why {name}`."
            )
        elif node.frozen and other == owner:
            output.note(f"{owner} is frozen, so its manifest tells how these bytes were first made.")
    if paths[owner] in absent:
        # With --src or --toolchain, one particular result is meant.
        record = None if {"--src", "--toolchain"} & {*flags} else last_build.recall(root, owner)
        paths = {other: state["path"] for other, state in record["nodes"].items()} if record else paths
        absent, source = nix.missing(paths.values()), None
        if (last := paths[owner]) in absent:
            build = shlex.join(["flakemill", "build", name.removeprefix(".#"), *flags])
            raise MissingFileError(f"{owner} is not built. Run `{build}` first.")
        output.note(
            f"{owner} is not built as the flake now declares it, so this is the result last built: {last}"
        )
    inputs = [nix.real_path(path) for other, path in paths.items() if other != owner and path not in absent]
    steps = {it.path: it.thawed.derivation for it in plan.nodes.values() if not it.is_stale}
    frozen = {"stale": plan.nodes[owner].is_stale} if plan.nodes[owner].frozen else None
    return Located(nix.real_path(paths[owner]), owner, source, inputs, steps, frozen)


def _flags(folder: Path, toolchain: str | None, src: Sequence[str]) -> list[str]:
    flags = [word for each in src for word in ("--src", each)]
    flags += ["--toolchain", toolchain] if toolchain else []
    return flags + ([] if folder == Path() else ["--flake", str(folder)])


def locate(
    arguments: Sequence[str], folder: Path, toolchain: str | None, src: Sequence[str]
) -> list[Located]:
    names = [argument for argument in dict.fromkeys(arguments) if is_name(argument, folder)]
    if not names and (src or toolchain):
        raise typer.BadParameter(
            "it goes with a dataset's name, not a path.", param_hint="--src, --toolchain"
        )
    sources = source_overrides.parse(src, names)

    def named(name: str) -> Located:
        plan = flake.plan(root := root_for(name, folder), [name], toolchain, sources, allow_stale=True)
        return _latest(root, plan, plan.only_target(name), name, _flags(folder, toolchain, src))

    return [named(argument) if argument in names else _at_path(argument) for argument in arguments]


def manifests_from_caches(root: Path) -> Path:
    """It has a folder with the manifest alone for each result in a cache, under its store path's name."""
    return last_build.project_state(root) / "in-caches"


def locate_entries(
    name: str,
    folder: Path,
    toolchain: str | None,
    src: Sequence[str],
    fetch_manifests: Callable[[Path, Plan], None] | None,
) -> Located | dict[str, Path | None]:
    """As `locate`, for `show`, which can do with a manifest alone.

    A name with several entries gives the folder of each, or None where it is not built.
    """
    if not is_name(name, folder):
        return locate([name], folder, toolchain, src)[0]
    root, sources = root_for(name, folder), source_overrides.parse(src, [name])
    for_workers = bool(fetch_manifests) or manifests_from_caches(root).exists()
    plan = flake.plan(root, [name], toolchain, sources, allow_stale=True, for_workers=for_workers)
    if fetch_manifests:
        fetch_manifests(root, plan)
    found, problems = {}, []
    for owner in plan.targets:
        kept = manifests_from_caches(root) / Path(path := plan.nodes[owner].path).name
        try:
            if nix.missing([path]) and (kept / manifest.NAME).exists():
                found[owner] = Located(kept, owner, has_data=False)
            else:
                found[owner] = _latest(root, plan, owner, name, _flags(folder, toolchain, src))
        except MissingFileError as error:
            problems.append(error)
    if not found:
        raise problems[0]
    if len(plan.targets) == 1:
        return found[plan.targets[0]]
    for problem in problems:
        output.note(str(problem))
    return {owner: found[owner].path if owner in found else None for owner in plan.targets}

"""`flakemill lock`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.errors import BuildError, FetchError
from flakemill.host import nix, output
from flakemill.host.nix import installation
from flakemill.host.project import flake, git_files
from flakemill.host.toolchain import project_lock, resolver
from flakemill.host.toolchain.locked import Downloads
from flakemill.host.toolchain.project_lock import NAME, Entry, Requirements
from flakemill.host.toolchain.version_choice import MINOR_RELEASES_BACK


def _is_current(root: Path, requirements: Requirements, owner: str) -> bool:
    """The flake's own library decides. It also refuses URLs, paths and options, which uv would take."""
    try:
        flake.ask(root, "lockedDownloads", [requirements])
    except nix.NixError as error:
        if error.summary().endswith("Run `flakemill lock`."):
            return False
        raise BuildError(f"{owner}: {error.summary().removeprefix('pythonPackages: ')}") from error
    return True


def _remark(entry: Entry, toolchain: Downloads) -> None:
    own, added = project_lock.versions(toolchain["wheels"]), project_lock.versions(entry["wheels"])
    for name in sorted(own.keys() & added.keys()):
        output.note(f"  {name} {added[name]} takes the place of the toolchain's {own[name]}.")
    if "torch" in added and any(name.startswith("nvidia-") for name in added):
        output.note('  This PyTorch brings gigabytes of CUDA. Without a GPU, add "torch[cpu]" to the list.')


def _resolve(
    wanted: Mapping[Requirements, list[str]],
    kept: Mapping[Requirements, Entry],
    old: Mapping[Requirements, Entry],
    toolchain: Downloads,
) -> dict[Requirements, Entry]:
    entries = dict(kept)
    # Short lists first, so that the flake's own packages set the versions for the steps that add to them.
    for key in sorted(wanted.keys() - entries.keys(), key=lambda key: (len(key), key)):
        output.note(f"Resolving {', '.join(key)}.")
        known = [*entries.values(), *old.values()]
        known.sort(key=lambda entry: len(set(key) & set(entry["requirements"])))
        try:
            entries[key] = project_lock.resolve(key, toolchain, known)
        except FetchError as error:
            raise BuildError(
                f"{', '.join(wanted[key])}: `pythonPackages` cannot be resolved:\n{error}\n"
                f"Each package needs a wheel for Python {toolchain['python']} on x86-64 Linux, and the "
                "toolchain's own packages keep their versions unless flakemill works with others. No package "
                f"goes back more than {MINOR_RELEASES_BACK} minor releases to settle a conflict: if you want "
                'an older one, ask for it, as in "name<2". To use a mirror, set PIP_INDEX_URL.'
            ) from error
        _remark(entries[key], toolchain)
    return entries


def command(
    upgrade: Annotated[bool, typer.Option("--upgrade", help="Take the newest versions that fit.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail if the lock is stale.")] = False,
    folder: options.Flake = Path(),
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Pin the flake's pythonPackages by hash in flakemill.lock.json, for the locked toolchain.

    Versions that still fit are kept.

    Example: flakemill lock --upgrade
    """
    if upgrade and check:
        raise typer.BadParameter("--check writes nothing, so it cannot go with --upgrade.")
    root = flake.find_root(folder)
    installation.ensure_nix()
    path = root / NAME
    wanted = project_lock.owners_by_requirements(flake.ask(root, "packages"))
    [toolchain] = flake.ask(root, "lockedDownloads", [[]])
    old = project_lock.read(path)
    if old and not check:
        git_files.track(path)
    current = {key: old[key] for key in wanted if _is_current(root, key, wanted[key][0])}
    if check and (stale := [owner for key in wanted if key not in current for owner in wanted[key]]):
        raise BuildError(f"{NAME} is stale for {', '.join(stale)}. Run `flakemill lock`.")
    entries = old if check else _resolve(wanted, *(({}, {}) if upgrade else (current, old)), toolchain)

    if entries != old:
        project_lock.write(path, entries)
        git_files.track(path)
        before, after = (
            {pin for entry in side.values() for pin in resolver.pins(entry["wheels"])}
            for side in (old, entries)
        )
        changes = [f"- {pin}" for pin in sorted(before - after)] + [
            f"+ {pin}" for pin in sorted(after - before)
        ]
        output.note("\n  ".join([f"Wrote {path}. Commit it.", *changes]))
    else:
        output.note(f"{NAME} is up to date." if wanted else "This flake has no pythonPackages to lock.")
    if as_json:
        output.print_json(
            {owner: project_lock.versions(entries[key]["wheels"]) for key in wanted for owner in wanted[key]}
        )

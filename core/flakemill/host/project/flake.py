"""Asking a flake what it declares and what a build would take (prepare/plan.nix answers)."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from flakemill.builder.exact import with_floats
from flakemill.errors import BuildError, MissingFileError
from flakemill.fetch.src_blocks import nix_string
from flakemill.host import nix, output
from flakemill.host.nix import evaluation
from flakemill.host.project import flake_size, git_files
from flakemill.host.project.plan import Listing, Plan

_PROTOCOL = 1
_NIXPKGS_UNREACHABLE = re.compile(r"unable to download '[^']*nixpkgs", re.IGNORECASE)


def find_root(start: Path) -> Path:
    """The nearest folder at or above `start` that holds a flake.nix."""
    if not start.is_dir():
        raise MissingFileError(f"{start} is not a folder. Give --flake the folder that holds flake.nix.")
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / "flake.nix").is_file():
            return folder
    raise MissingFileError(
        f"There is no flake.nix in {start} or above it. Go to your project, or use --flake."
    )


def find_project(start: Path) -> Path | None:
    """Like `find_root`, for commands that also work outside a flake that uses flakemill."""
    try:
        root = find_root(start)
    except MissingFileError:
        if start == Path():
            return None
        raise
    text = (root / "flake.nix").read_bytes()
    return root if b"mkFlake" in text and b"flakemill" in text else None


def _reference(root: Path, revision: str | None) -> tuple[Path, str]:
    """A folder to run Nix in, and how to name the flake from there."""
    # Before 2.19, Nix refuses a Git repository whose absolute path is not a valid URL.
    is_nameable = re.fullmatch(r"[\w/.+-]*", str(root), re.ASCII) or nix.version() >= (2, 19)
    top = None if is_nameable and not revision else git_files.repository(root)
    if top is None:
        return root, "."
    query = {"dir": "" if top == root else str(root.relative_to(top)), "rev": revision}
    given = "&".join(f"{name}={quote(value)}" for name, value in query.items() if value)
    return top, (f"git+file://{quote(str(top))}" if is_nameable else "git+file:.") + (given and f"?{given}")


def ask(
    root: Path, question: str, request: object = None, *, impure: bool = False, revision: str | None = None
) -> Any:
    argument = f"builtins.fromJSON {nix_string(json.dumps(request, ensure_ascii=False))}"
    function = f"it: if it.protocol == {_PROTOCOL} then it.{question} ({argument}) else null"
    cwd, reference = _reference(root, revision)
    try:
        attribute = f"{reference}#_flakemill"
        answer = evaluation.evaluate(attribute, function, cwd=cwd, impure=impure, write_lock=not revision)
    except nix.NixError as error:
        if "does not provide attribute" in str(error):
            raise BuildError(
                f"{root / 'flake.nix'} declares nothing for this machine. Its outputs must come from "
                "`flakemill.lib.mkFlake`, with this system in `systems` and a `toolchain` that supports it."
            ) from error
        if not revision:
            git_files.explain_evaluation(root, error.summary())
        raise
    if answer is None:
        raise BuildError(
            "This flake uses a flakemill library that does not match this command line. "
            "Upgrade the older one (`nix flake update`, or pip), or build with plain `nix build`."
        )
    return answer


def metadata(root: Path) -> dict[str, Any]:
    """Nix's own description of the flake: its source under `locked`, and its inputs under `locks`."""
    cwd, reference = _reference(root, None)
    return evaluation.flake_metadata(reference, cwd=cwd)


def listing(root: Path, *, revision: str | None = None) -> Listing:
    answer: Listing = ask(root, "list", revision=revision)
    return answer


def plan(
    root: Path,
    names: Sequence[str],
    toolchain: str | None = None,
    sources: Mapping[str, Path] | None = None,
    *,
    revision: str | None = None,
) -> Plan:
    """The derivations behind `names`. Under "auto", falls back to the locked toolchain."""
    if revision is None:
        flake_size.warn_if_large(root)
    request = {
        "names": [name.removeprefix(".#") for name in names],
        "sources": {name: str(path) for name, path in (sources or {}).items()},
    }
    try:
        return _checked(
            ask(root, "plan", request | {"toolchain": toolchain}, impure=bool(sources), revision=revision),
            sources,
        )
    except nix.NixError as error:
        if not _NIXPKGS_UNREACHABLE.search(str(error)):
            raise
        if (toolchain or listing(root)["toolchain"]) != "auto":
            raise BuildError(
                f"toolchain: nixpkgs cannot be fetched ({error.summary()}). "
                "Check the network, or use `--toolchain locked`."
            ) from error
    output.warning(
        "nixpkgs cannot be fetched, so this uses the locked toolchain, which gives other store paths."
    )
    return _checked(
        ask(root, "plan", request | {"toolchain": "locked"}, impure=bool(sources), revision=revision), sources
    )


def _checked(plan: Plan, sources: Mapping[str, Path] | None) -> Plan:
    for name in sources or ():
        if f"datasets.{name}" not in plan["nodes"]:
            raise BuildError(
                f"--src: {', '.join(plan['targets'])} does not use `{name}`. "
                f"Name one of: {', '.join(owner.removeprefix('datasets.') for owner in plan['nodes'])}."
            )
    for node in plan["nodes"].values():
        node["configuration"] = with_floats(node["configuration"])
    plan["targets"] = list(dict.fromkeys(plan["targets"]))
    return plan

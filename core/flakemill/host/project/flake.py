"""Asking a flake what it declares and what a build would take (prepare/plan.nix answers)."""

import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from flakemill.builder.exact import with_floats
from flakemill.errors import BuildError, MissingFileError
from flakemill.fetch.src_blocks import nix_string
from flakemill.host import library, nix, output
from flakemill.host.nix import evaluation, sandbox_probe, stores
from flakemill.host.project import flake_size, frozen_file, git_files, large_plans, unseen_files
from flakemill.host.project.plan import Listing, Plan, family_of

_OLDEST_PROTOCOL, _PROTOCOL = 2, 3
_FETCHING = re.compile(r"program .git. failed|libgit2|Git revision|Git repository .* does not exist")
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
    upgrade = (library.folder() / "prepare/from-protocol-2.nix").read_text()
    asked = f"(if it.protocol == 2 then ({upgrade}) it else it).{question}"
    call = f"{asked} (builtins.fromJSON {nix_string(json.dumps(request, ensure_ascii=False))})"
    is_known = f"{_OLDEST_PROTOCOL} <= it.protocol && it.protocol <= {_PROTOCOL}"
    function = f"it: [ it.protocol (if {is_known} then {call} else null) ]"
    cwd, reference = _reference(root, revision)
    try:
        protocol, answer = evaluation.evaluate(
            f"{reference}#_flakemill", function, cwd=cwd, impure=impure, write_lock=not revision
        )
    except nix.NixError as error:
        _explain(error, root, is_on_disk=not revision)
        raise
    if protocol < _OLDEST_PROTOCOL:
        raise BuildError(
            "This flake pins a flakemill that is too old for this command line. Run `nix flake update`, "
            "or build with plain `nix build`."
        )
    if protocol > _PROTOCOL:
        raise BuildError(
            "This flake pins a flakemill that is newer than this command line. "
            "Upgrade the command line, or build with plain `nix build`."
        )
    return answer


def _explain(error: nix.NixError, root: Path, *, is_on_disk: bool) -> None:
    """Raise a better error for a failed evaluation, where we know one."""
    if "does not provide attribute" in error.said:
        raise BuildError(
            f"{root / 'flake.nix'} declares nothing for this machine. Its outputs must come from "
            "`flakemill.lib.mkFlake`, with this system in `systems` and a `toolchain` that supports it."
        ) from error
    if is_on_disk:
        frozen_file.read(root)  # which says what is wrong with that file, if anything is
        unseen_files.explain_evaluation(root, str(error))
    if _FETCHING.search(str(error)):
        by_git = re.search(r"(?m)^fatal: (.*)", error.said)
        raise BuildError(
            f"Nix cannot fetch an input of this flake: {by_git[1] if by_git else error}\n"
            "If that is a clone that has moved, correct its `inputs.NAME.url` in flake.nix, or put a link in "
            "its old place. If it lacks the locked commit, fetch that, or run `nix flake update`."
        ) from error


def metadata(root: Path) -> dict[str, Any]:
    """Nix's own description of the flake: its source under `locked`, and its inputs under `locks`."""
    cwd, reference = _reference(root, None)
    return evaluation.flake_metadata(reference, cwd=cwd)


def listing(root: Path) -> Listing:
    return msgspec.convert(ask(root, "list"), Listing)


def plan(
    root: Path,
    names: Sequence[str],
    toolchain: str | None = None,
    sources: Mapping[str, Path] | None = None,
    *,
    revision: str | None = None,
    allow_stale: bool = False,
    for_workers: bool = False,
) -> Plan:
    """The derivations behind `names`. Under "auto", falls back to the locked toolchain.

    With `allow_stale`, a frozen dataset whose inputs have changed stays as it was frozen, and is no error.
    If something has to be built and this machine has no sandbox, the plan is that of the unsandboxed steps,
    unless it is `for_workers`, which have their own.
    """
    if revision is None:
        flake_size.warn_if_large(root)
        frozen_file.require_tracked(root)
    request = {
        "names": [name.removeprefix(".#") for name in names],
        "sources": {name: str(path) for name, path in (sources or {}).items()},
        "allowStale": allow_stale,
    }

    def planned(toolchain: str | None) -> Plan:
        usual = evaluated(toolchain, sandboxed=True)
        if for_workers or not _needs_a_sandbox_in_vain(usual):
            return usual
        return msgspec.structs.replace(evaluated(toolchain, sandboxed=False), sandboxed=False)

    def evaluated(toolchain: str | None, *, sandboxed: bool) -> Plan:
        question = request | {"toolchain": toolchain, "sandboxed": sandboxed}

        def evaluate() -> Plan:
            return _converted(ask(root, "plan", question, impure=bool(sources), revision=revision))

        if sources or revision:
            return _using(evaluate(), sources or {})
        return large_plans.answer(root, question, evaluate, partial(metadata, root))

    try:
        with ThreadPoolExecutor(1) as background:
            background.submit(nix.settings)  # which all that follows needs
            return planned(toolchain)
    except nix.NixError as error:
        if not _NIXPKGS_UNREACHABLE.search(error.said):
            raise
        if (toolchain or ask(root, "toolchain", revision=revision)) != "auto":
            raise BuildError(
                f"toolchain: nixpkgs cannot be fetched ({error}). "
                "Check the network, or use `--toolchain locked`."
            ) from error
    output.warning(
        "nixpkgs cannot be fetched, so this uses the locked toolchain, which gives other store paths."
    )
    return planned("locked")


def _needs_a_sandbox_in_vain(plan: Plan) -> bool:
    # One question for all that the command will want to know.
    absent = nix.missing(path for node in plan.nodes.values() for path in (node.path, node.verdict) if path)
    absent &= {plan.nodes[owner].path for owner in plan.targets}
    if not absent or sandbox_probe.works():
        return False
    return stores.must_be_built([task.derivation for task in plan.tasks_making(absent)])


def _converted(answer: object) -> Plan:
    plan = msgspec.convert(answer, Plan)
    plan.targets = list(dict.fromkeys(plan.targets))
    for node in plan.nodes.values():
        node.configuration = with_floats(node.configuration)
    return plan


def _using(plan: Plan, sources: Mapping[str, Path]) -> Plan:
    for name in sources:
        if f"datasets.{name}" not in (used := dict.fromkeys(map(family_of, plan.nodes))):
            raise BuildError(
                f"--src: {', '.join(plan.targets)} does not use `{name}`. "
                f"Name one of: {', '.join(owner.removeprefix('datasets.') for owner in used)}."
            )
    return plan

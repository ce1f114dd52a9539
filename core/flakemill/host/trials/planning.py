"""Asking Nix how to start a step, and building what that one step or shard reads."""

import json
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from flakemill._sequences import listed
from flakemill.errors import BuildError, InvalidValueError
from flakemill.host import nix, output
from flakemill.host.builds import store_usage
from flakemill.host.builds.this_machine import Settings, run_tasks
from flakemill.host.nix import derivations, installation, store_paths
from flakemill.host.nix.realise import Task
from flakemill.host.project import flake, source_overrides, unseen_files
from flakemill.host.project.plan import Node, Plan
from flakemill.host.sources import mirrors
from flakemill.host.trials import disk_files, setups
from flakemill.host.trials.setups import Request, Setup


def planned(request: Request, read: list[tuple[str, bool]], mirror: list[str], *, verbose: bool) -> Setup:
    """`read` is a first guess at the paths that its steps read."""
    installation.ensure_nix()
    top, is_locked = disk_files.top_of(request.root), False
    with suppress(nix.NixError, OSError, ValueError):  # evaluating says what is wrong
        # This writes flake.lock, as a build would. An input that Nix will not lock may change unseen.
        locks = flake.metadata(request.root)["locks"]
        is_locked = locks == json.loads((request.root / "flake.lock").read_bytes())
    surroundings = setups.surroundings(request)
    plan, read, versions = _with_untracked(request, top, read)
    owner = plan.only_target(request.name)
    node = plan.nodes[owner]
    if not node.step or node.step.operation:
        raise InvalidValueError(f"{owner} has no commands to try. Run `flakemill build {request.name}`.")
    for other in plan.nodes.keys() - {owner}:
        if plan.nodes[other].is_stale:
            raise BuildError(f"{other} is frozen, and its inputs have changed since. Freeze it again.")
    shard, derivation = _run_of(node, request)
    mirrors.assign(plan, mirror)
    source_overrides.note_cut_chains(plan)
    needs = _build_inputs(request.root, plan, owner, derivation, verbose)

    if not is_locked:
        output.note("Nix did not lock all of the flake's inputs, so each try has to evaluate it anew.")

    command, attributes = derivations.command_of(derivation), _without_scripts(derivation)
    free = _own_files(plan, owner, top, versions) if is_locked else []
    if free and not _gives_the_same(request, top, versions, free, derivation):
        free = []
    return Setup(
        owner=owner,
        shard=shard,
        top=str(top),
        scripts=node.step.directory_path,
        modules=node.step.python_path,
        launcher=store_paths.launcher(command[0]),
        command=command,
        attributes=attributes,
        needs=[str(nix.real_path(path)) for path in needs],
        read=read,
        free=free,
        fingerprint=setups.fingerprint(versions, surroundings, free) if is_locked else "",
    )


def _evaluated(request: Request, top: Path, names: Iterable[str], spoilt: Collection[str] = ()) -> Plan:
    with tempfile.TemporaryDirectory() as scratch:
        disk_files.copy(top, names, copy := Path(scratch).resolve(), spoilt)
        root = copy / request.root.relative_to(top)
        try:
            # Trying an edit is how the work on a frozen dataset goes on.
            return flake.plan(root, [request.name], request.toolchain, request.sources, allow_stale=True)
        except BuildError as error:
            error.args = (str(error).replace(str(copy), str(top)),)
            raise


def _with_untracked(
    request: Request, top: Path, read: list[tuple[str, bool]]
) -> tuple[Plan, list[tuple[str, bool]], dict[str, str]]:
    """Only Nix can say which paths the steps read, and other untracked files may be far too large to copy."""
    while True:
        versions = setups.versions(request, top, read)
        try:
            plan = _evaluated(request, top, versions)
        except BuildError as error:
            absent = unseen_files.absent_path(str(error))
            if absent is None or (wanted := (absent[1], absent[0].endswith(".src"))) in read:
                raise
            read = [*read, wanted]
            continue
        read = sorted({*read, *unseen_files.read_by(plan.nodes)})
        if disk_files.names(request.root, top, read) == list(versions):
            return plan, read, versions


def _run_of(node: Node, request: Request) -> tuple[str | None, str]:
    """The shard's id, and its derivation or that of the whole step."""
    work = node.thawed
    if not work.shards:
        if request.shard is not None:
            raise InvalidValueError(f"--shard: {request.name} has no shards. Leave the option out.")
        return None, work.derivation
    order = work.order or sorted(work.shards)
    wanted = order[0] if request.shard is None else request.shard
    for task in work.tasks:
        if task.shards in ([wanted], [wanted.zfill(5)]):  # $shard has a number without its zeros
            return task.shards[0], task.derivation
    raise InvalidValueError(f"--shard: {request.name} has no shard {wanted}. It has {listed(order, 8)}.")


def _build_inputs(root: Path, plan: Plan, owner: str, derivation: str, verbose: bool) -> list[str]:
    """Returns their store paths."""
    inputs, node = derivations.inputs_of(derivation), plan.nodes[owner]
    wanted = [Task(inputs[path], [path], "", owner) for path in nix.missing(inputs)]
    try:
        if wanted:
            run_tasks(wanted, plan, Settings(verbose=verbose))
    finally:
        store_usage.remember(root, plan, has_built=bool(wanted))
    sources = derivations.read(derivation).sources
    return [*inputs, *(path for path in sources if path not in (node.scripts, *node.modules))]


def _without_scripts(derivation: str) -> dict[str, Any]:
    attributes = derivations.attributes(derivation)
    return attributes | {"spec": attributes["spec"] | {"scripts": None, "pythonPath": []}}


def _own_files(plan: Plan, owner: str, top: Path, names: Iterable[str]) -> list[str]:
    """The scripts that no other step of the plan has."""
    own = unseen_files.read_by({owner: plan.nodes[owner]}).keys()
    others = unseen_files.read_by({other: node for other, node in plan.nodes.items() if other != owner})
    folders = [path for path, is_source in own - others.keys() if not is_source]
    return [
        name
        for name in names
        if any(map(Path(name).is_relative_to, folders))
        and not (name.endswith(".nix") or (top / name).is_symlink())
    ]


def _gives_the_same(
    request: Request, top: Path, names: Iterable[str], files: list[str], derivation: str
) -> bool:
    """Whether the content of these files matters only as scripts. A flake may also read them itself."""
    with suppress(BuildError, InvalidValueError):
        plan = _evaluated(request, top, names, set(files))
        _, other = _run_of(plan.nodes[plan.only_target(request.name)], request)
        first, second = ((derivations.command_of(it), _without_scripts(it)) for it in (derivation, other))
        return first == second
    return False

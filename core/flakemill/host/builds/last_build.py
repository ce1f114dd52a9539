"""The note of what this user last built in a project, for `why`, `verify`, `show` and `diff`.

It holds each state of a node once, under its owner and store path, so it grows with the graph and no faster.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from flakemill._files import cache_folder, sha256_of, write_json
from flakemill._sequences import reached
from flakemill.builder.workspace import entries
from flakemill.host import nix, output
from flakemill.host.project.plan import Node, Plan

State = dict[str, Any]
Snapshot = dict[str, State]

_NOTE = "last-build.json"
_TOOLS = ("toolchain", "core", "versions")  # which most nodes share


def project_state(root: Path) -> Path:
    """A folder of this user's for one project. Deleting it loses no data."""
    return cache_folder() / "projects" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def snapshot(plan: Plan) -> Snapshot:
    """What decides each node's store path, in a form that outlives the garbage collector."""
    return {owner: _state(node, plan) for owner, node in plan.nodes.items()}


def _state(node: Node, plan: Plan) -> State:
    return {
        "path": node.path,
        "needs": node.needs,
        "src": node.src,
        "step": msgspec.to_builtins(node.step),
        "configuration": node.configuration,
        "versions": plan.tools[node.tools].versions,
        "toolchain": plan.toolchain.name,
        "core": plan.toolchain.core,
        "localSource": node.local_source,
        "scripts": _hashes(node.scripts) if node.scripts else {},
        "modules": [_hashes(folder) for folder in node.modules],
        "frozen": node.frozen.content if node.frozen else None,
        "recipe": node.thawed.path,
    }


@cache
def _hashes(stored: str) -> dict[str, str]:
    folder = nix.real_path(stored)
    return {str(file.relative_to(folder)): _identity(file) for file in entries(folder)}


def _identity(file: Path) -> str:
    if file.is_symlink():
        return f"-> {file.readlink()}"
    return sha256_of(file) + ("*" if file.stat().st_mode & 0o100 else "") if file.is_file() else "folder"


def _read(root: Path) -> dict[str, Any]:
    """`last`: each owner's `state`, `cores` and `time`. `states` name their `inputs` and their `tools`."""
    try:
        note = json.loads((project_state(root) / _NOTE).read_bytes())
        return {part: dict(note[part]) for part in ("last", "states", "tools")}
    except (OSError, ValueError, KeyError, TypeError):
        return {"last": {}, "states": {}, "tools": {}}


def _with_inputs(keys: Iterable[str], states: dict[str, State]) -> list[str]:
    """These states and all that they were made from, the nearest first."""
    return reached(keys, lambda key: states[key]["inputs"])


def _recalled(note: dict[str, Any], owner: str) -> dict[str, Any]:
    last = note["last"][owner]
    states = [note["states"][key] for key in _with_inputs([last["state"]], note["states"])]
    nodes = {state["owner"]: state | note["tools"][state["tools"]] for state in reversed(states)}
    return {"nodes": nodes, "cores": last["cores"], "time": last["time"]}


def recall_each(root: Path, owners: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For those that were built: `nodes` (a snapshot of it and its inputs), `cores` and `time`."""
    note, records = _read(root), {}
    for owner in owners:
        with suppress(KeyError, TypeError):  # never built, or the note is damaged
            records[owner] = _recalled(note, owner)
    return records


def recall(root: Path, owner: str) -> dict[str, Any] | None:
    return recall_each(root, [owner]).get(owner)


def remember(root: Path, plan: Plan, cores: int | None) -> None:
    """Note a build. The build stands even if that fails."""
    try:
        if _update(_read(root), plan, cores):
            _save(root, plan, cores)
    except OSError as error:
        output.warning(f"this build could not be noted, so `flakemill why` will not know of it: {error}")


def _update(note: dict[str, Any], plan: Plan, cores: int | None) -> bool:
    keys = {owner: f"{owner} {node.path}" for owner, node in plan.nodes.items()}
    is_changed = False
    for owner, state in snapshot(plan).items():
        tools = {name: state.pop(name) for name in _TOOLS}
        digest = hashlib.sha256(repr(tools).encode()).hexdigest()[:16]
        note["tools"][digest] = tools
        state |= {"owner": owner, "tools": digest, "inputs": [keys[other] for other in state["needs"]]}
        if note["states"].get(keys[owner]) != state:
            note["states"][keys[owner]], is_changed = state, True
        if note["last"].get(owner, {}).get("state") != keys[owner]:
            note["last"][owner] = {"state": keys[owner], "cores": cores, "time": time.time()}
            is_changed = True
    return is_changed


def _save(root: Path, plan: Plan, cores: int | None) -> None:
    from filelock import FileLock  # slow to import

    path = project_state(root) / _NOTE
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        _update(note := _read(root), plan, cores)
        kept = _with_inputs((last["state"] for last in note["last"].values()), note["states"])
        states = {key: note["states"][key] for key in kept}
        tools = {state["tools"]: note["tools"][state["tools"]] for state in states.values()}
        write_json(path, {"last": note["last"], "states": states, "tools": tools})

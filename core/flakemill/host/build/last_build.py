"""What this user last built in a project, for `why`, `verify`, `show` and `diff`."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from flakemill._files import atomic_write, cache_folder, sha256_of
from flakemill.builder.workspace import entries
from flakemill.host import nix
from flakemill.host.project.plan import Plan

Snapshot = dict[str, Any]


def project_state(root: Path) -> Path:
    """A folder of this user's for one project. Deleting it loses no data."""
    return cache_folder() / "projects" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def snapshot(plan: Plan) -> Snapshot:
    """What decides each node's address, in a form that outlives the garbage collector."""
    return {
        owner: {key: node[key] for key in ("path", "needs", "src", "step", "configuration", "versions")}
        | {
            "toolchain": plan["toolchain"]["name"],
            "core": plan["toolchain"]["core"],
            "localSource": node["localSource"],
            "shards": {name: shard["path"] for name, shard in (node["shards"] or {}).items()} or None,
            "scripts": _hashes(nix.real_path(node["scripts"])) if node["scripts"] else {},
        }
        for owner, node in plan["nodes"].items()
    }


def _hashes(folder: Path) -> dict[str, str]:
    return {str(file.relative_to(folder)): sha256_of(file) for file in entries(folder) if file.is_file()}


def _file(root: Path, owner: str) -> Path:
    return project_state(root) / "builds" / f"{owner}.json"


def recall(root: Path, owner: str) -> dict[str, Any] | None:
    """`nodes` (a snapshot that covers `owner` and its inputs), `cores` and `time`, or None."""
    try:
        file = _file(root, owner)
        record: dict[str, Any] = json.loads(file.read_bytes())
        return record | {"time": file.stat().st_mtime} if owner in record["nodes"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def result_of(root: Path, owner: str) -> str | None:
    """The store path last built for `owner`, if it is still there."""
    record = recall(root, owner)
    path = record["nodes"][owner]["path"] if record else None
    return None if path is None or nix.missing([path]) else str(path)


def remember(root: Path, plan: Plan, cores: int | None) -> None:
    changed = [
        owner
        for owner, node in plan["nodes"].items()
        if (record := recall(root, owner)) is None or record["nodes"][owner]["path"] != node["path"]
    ]
    if not changed:
        return
    content = json.dumps({"nodes": snapshot(plan), "cores": cores}).encode()
    for owner in changed:
        _file(root, owner).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(_file(root, owner)) as file:
            file.write(content)

"""Keeping a plan of many files, which takes Nix seconds to evaluate, for as long as the flake is the same.

A pure evaluation depends only on the flake's content, its lock and Nix. Nix's own cache rests on that too,
but covers neither a question with arguments nor a tree with uncommitted changes.
"""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from flakemill._files import atomic_write, cache_folder
from flakemill.host import nix
from flakemill.host.project.plan import Plan

_LEAST_PARTS = 300  # below this, evaluating costs about as much as asking whether the flake has changed
_KEPT = 20


def answer(root: Path, request: object, evaluate: Callable[[], Plan], metadata: Callable[[], Any]) -> Plan:
    """What `evaluate` gives. `metadata` gives Nix's description of the flake as it is now."""
    name = hashlib.sha256(repr((root, request)).encode()).hexdigest()[:32]
    file = cache_folder() / "plans" / f"{name}.json"
    with suppress(OSError, ValueError, KeyError, msgspec.MsgspecError, nix.NixError), file.open("rb") as kept:
        if json.loads(kept.readline()) == _fingerprint(metadata()):
            plan = msgspec.json.decode(kept.read(), type=Plan)
            # Evaluating also writes the derivations, which the garbage collector may have taken since.
            if not nix.missing([*plan.tasks(), *filter(None, [plan.flake])]):
                return plan
    plan = evaluate()
    with suppress(OSError, ValueError, nix.NixError):  # it only saves time
        file.unlink(missing_ok=True)
        parts = sum(len(node.tasks) + len(node.downloads) for node in plan.nodes.values())
        if parts >= _LEAST_PARTS and _was_evaluated(now := metadata(), plan, root):
            _keep(file, f"{json.dumps(_fingerprint(now))}\n{msgspec.json.encode(plan).decode()}")
    return plan


def _fingerprint(metadata: dict[str, Any]) -> list[object]:
    machine = [*nix.version(), nix.settings()["system"], os.fspath(nix.real_path("/"))]
    return [metadata["path"], metadata["locked"], metadata["locks"], machine]


def _was_evaluated(metadata: dict[str, Any], plan: Plan, root: Path) -> bool:
    """Whether nothing changed meanwhile: the flake is the one in the plan, and it locks every input."""
    is_same = "path" in metadata and Path(metadata["path"]).name == Path(plan.flake or "").name
    return is_same and metadata["locks"] == json.loads((root / "flake.lock").read_bytes())


def _keep(file: Path, text: str) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic_write(file) as content:
        content.write(text.encode())
    for old in sorted(file.parent.glob("*.json"), key=lambda other: other.stat().st_mtime)[:-_KEPT]:
        old.unlink()

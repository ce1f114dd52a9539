"""The changes at the root of a rebuild, each once, with the datasets that it reaches."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

from flakemill._sequences import reached
from flakemill.errors import BuildError
from flakemill.host import nix
from flakemill.host.builds import last_build
from flakemill.host.builds.last_build import Snapshot
from flakemill.host.inspection.rebuild_reasons import own_reasons
from flakemill.host.project import flake, git_files
from flakemill.host.project.plan import Plan

Report = dict[str, Any]

# Tracing each cause takes a pass over the graph, and nobody reads more than this.
_TRACED = 100
_UNEXPLAINED = "flakemill's Nix library, or a program of the toolchain, changed"


class Cause(TypedDict):
    reason: str
    origins: list[str]  # the datasets in which the change lies
    downstream: list[str]  # those that it reaches through them


class CauseFinder:
    """Compares earlier snapshots with `new`. `project` is the flake's folder in its repository."""

    def __init__(self, new: Snapshot, project: str) -> None:
        self._new, self._project = new, project
        self._known: dict[tuple[str, str], list[str]] = {}  # the entries of a sweep share their inputs

    def causes(self, owner: str, old: Snapshot, *, even_if_same: bool = False) -> list[Cause]:
        """Empty only if the store path is the same. `even_if_same` looks behind a frozen dataset."""
        deciding = "recipe" if even_if_same else "path"
        if old[owner].get(deciding) == self._new[owner][deciding]:
            return []
        origins: dict[str, list[str]] = defaultdict(list)
        users: dict[str, list[str]] = defaultdict(list)
        changed = [owner]
        for node in changed:
            before, after = old[node], self._new[node]
            # While frozen content stays, nothing behind it matters.
            is_sealed = bool(after["frozen"]) and before.get("frozen") == after["frozen"]
            is_sealed &= not (even_if_same and node == owner)
            inputs = [] if is_sealed else self._changed_inputs(node, old)
            for other in inputs:
                changed += [] if other in users else [other]
                users[other].append(node)
            if (key := (node, before["path"])) not in self._known:
                self._known[key] = own_reasons(before, after, self._project, tools_only=is_sealed)
            for reason in self._known[key] or ([] if inputs else [_UNEXPLAINED]):
                origins[reason].append(node)
        found = [_traced(reason, nodes, users) for reason, nodes in islice(origins.items(), _TRACED)]
        if untraced := list(origins.values())[_TRACED:]:
            nodes = list(dict.fromkeys(node for nodes in untraced for node in nodes))
            found.append(_traced(f"{len(untraced):,} more things changed", nodes, users))
        return found

    def _changed_inputs(self, node: str, old: Snapshot) -> list[str]:
        earlier = set(old[node]["needs"])
        return [
            other
            for other in dict.fromkeys(self._new[node]["needs"])
            if other in earlier and old[other]["path"] != self._new[other]["path"]
        ]


def _traced(reason: str, origins: list[str], users: dict[str, list[str]]) -> Cause:
    names = [node.removeprefix("datasets.") for node in reached(origins, lambda node: users.get(node, ()))]
    return Cause(reason=reason, origins=names[: len(origins)][::-1], downstream=names[len(origins) :])


def merged(causes: Iterable[Cause]) -> list[Cause]:
    """The causes of several targets, each once."""
    origins: dict[str, dict[str, None]] = defaultdict(dict)
    downstream: dict[str, dict[str, None]] = defaultdict(dict)
    for cause in causes:
        origins[cause["reason"]] |= dict.fromkeys(cause["origins"])
        downstream[cause["reason"]] |= dict.fromkeys(cause["downstream"])
    return [
        Cause(reason=reason, origins=[*names], downstream=[n for n in downstream[reason] if n not in names])
        for reason, names in origins.items()
    ]


def _at_revision(root: Path, revision: str, targets: list[str], toolchain: str | None) -> Snapshot:
    """Only the targets are evaluated, so nothing else has to have worked then."""
    commit = git_files.commit_of(root, revision)
    name = targets[0] if len(targets) == 1 else targets[0].rpartition(".")[0]
    try:
        return last_build.snapshot(flake.plan(root, [name], toolchain, revision=commit, allow_stale=True))
    except nix.NixError as error:
        if ": there is no such name." in str(error):
            return {}
        raise BuildError(f"--since: the flake cannot be evaluated at {revision}: {error}") from error


def explain(root: Path, plan: Plan, since: str | None, toolchain: str | None) -> list[Report]:
    """For each target, what has changed since a Git revision or else since its last build."""
    nodes, targets = plan.nodes, plan.targets
    stale = [owner for owner, node in nodes.items() if node.is_stale]
    if since:
        past = dict.fromkeys(nodes, _at_revision(root, since, targets, toolchain))
    else:
        past = {owner: it["nodes"] for owner, it in last_build.recall_each(root, [*targets, *stale]).items()}
    new, project = last_build.snapshot(plan), os.path.relpath(root, git_files.repository(root) or root)

    def causes(finder: CauseFinder, owner: str, even_if_same: bool) -> list[Cause] | None:
        old = past.get(owner, {})
        return finder.causes(owner, old, even_if_same=even_if_same) if owner in old else None

    to_freeze = [
        {"name": owner.removeprefix("datasets."), "causes": causes(CauseFinder(new, project), owner, True)}
        for owner in stale
    ]
    shards = {owner: list((nodes[owner].work.shards or {}).values()) for owner in targets}
    absent = nix.missing(path for owner in targets for path in (nodes[owner].path, *shards[owner]))
    reports: list[Report] = []
    finder = CauseFinder(new, project)
    for owner in targets:
        found = causes(finder, owner, False)
        unbuilt = len(absent.intersection(shards[owner]))
        reports.append(
            {
                "name": owner.removeprefix("datasets."),
                "path": nodes[owner].path,
                "since": since,
                "built": nodes[owner].path not in absent,
                "reasons": found and [cause["reason"] for cause in found],
                "causes": found,
                "shards": {"total": len(shards[owner]), "unbuilt": unbuilt} if shards[owner] else None,
                "frozen": bool(nodes[owner].frozen),
                "to_freeze_again": to_freeze,
            }
        )
    return reports

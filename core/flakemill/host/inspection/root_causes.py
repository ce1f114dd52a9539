"""The changes at the root of a rebuild, each once, with the datasets that it reaches."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import TypedDict

from flakemill._sequences import reached
from flakemill.host.builds.last_build import Snapshot
from flakemill.host.inspection.rebuild_reasons import own_reasons

# Tracing each cause takes a pass over the graph, and nobody reads more than this.
_TRACED = 100
_UNEXPLAINED = "flakemill's Nix library, or a program of the toolchain, changed"


class Cause(TypedDict):
    reason: str
    origins: list[str]  # the datasets in which the change lies
    downstream: list[str]  # those that it reaches through them


class Tracer:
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

"""Which checks a build has to pass, and when. No step depends on one, so Nix cannot know."""

import json
from collections.abc import Iterable
from graphlib import TopologicalSorter

from flakemill._sequences import reached
from flakemill.host import nix
from flakemill.host.project.plan import Plan

_PASSED = "passed.json"  # which flakemill.corpus.checks writes


def _in_order(plan: Plan, owners: Iterable[str]) -> dict[str, list[str]]:
    """These and what they read, each after its inputs. A frozen dataset has left its own behind."""

    def inputs(owner: str) -> list[str]:
        return [] if plan.nodes[owner].frozen else plan.nodes[owner].needs

    graph = {owner: inputs(owner) for owner in reached(owners, inputs)}
    return {owner: graph[owner] for owner in TopologicalSorter(graph).static_order()}


def rounds(plan: Plan, owners: Iterable[str]) -> list[list[str]]:
    """The verdicts' store paths. A round needs no step that reads a dataset which that round judges."""
    verdicts: dict[int, list[str]] = {}
    rounds_before_reading: dict[str, int] = {}
    for owner, inputs in _in_order(plan, owners).items():
        number = max((rounds_before_reading[other] for other in inputs), default=0)
        if verdict := plan.nodes[owner].verdict:
            verdicts.setdefault(number, []).append(verdict)
        rounds_before_reading[owner] = number + bool(verdict)
    return [verdicts[number] for number in sorted(verdicts)]


def passed(plan: Plan) -> dict[str, list[tuple[str, str]]]:
    """For each dataset behind the built targets that has checks, their names and figures."""
    verdicts = {owner: plan.nodes[owner].verdict for owner in _in_order(plan, plan.targets)}
    return {
        owner.removeprefix("datasets."): json.loads((nix.real_path(path) / _PASSED).read_bytes())
        for owner, path in verdicts.items()
        if path
    }

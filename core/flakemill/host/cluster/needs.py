"""Following derivations from what is wanted down to what there is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from flakemill.host.nix import derivations
from flakemill.host.project.plan import Plan


@dataclass
class Needs:
    makers: dict[str, str]  # the derivation of each path that was met, unless it is a source
    found: set[str] = field(default_factory=set)
    lacking: set[str] = field(default_factory=set)
    inputs: dict[str, list[str]] = field(default_factory=dict)  # of the recipes that make what is lacking

    def is_tool(self, path: str) -> bool:
        return path in self.makers and not derivations.read(self.makers[path]).is_recipe


def trace(plan: Plan, wanted: Iterable[str], available: Callable[[set[str]], set[str]]) -> Needs:
    """It stops at the paths that are `available`, and at toolchains."""
    needs = Needs({path: task.derivation for task in plan.tasks().values() for path in task.outputs})
    waiting = set(wanted)
    while waiting := waiting - needs.found - needs.lacking:
        needs.found |= available(waiting)
        lacking, waiting = waiting - needs.found, set()
        needs.lacking |= lacking
        for recipe in {needs.makers[it] for it in lacking if it in needs.makers and not needs.is_tool(it)}:
            made = derivations.inputs_of(recipe)
            needs.makers |= made
            needs.inputs[recipe] = [*derivations.read(recipe).sources, *made]
            waiting.update(needs.inputs[recipe])
    return needs

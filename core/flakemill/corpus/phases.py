"""Running one task of a phase: the function that its attribute `call` names, such as "shuffle.send"."""

import os
from collections.abc import Callable
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from flakemill.builder.attributes import Attributes
from flakemill.errors import BuildError, FlakemillError


def function_of(phase: Attributes) -> Callable[[Attributes], None]:
    module, name = phase["call"].split(".")
    function: Callable[[Attributes], None] = getattr(import_module(f"flakemill.corpus.{module}"), name)
    return function


def run(phase: Attributes) -> None:
    for folder in phase["outputs"].values():
        Path(folder).mkdir(exist_ok=True)
    if not phase.get("isStep"):
        _call(phase)
        return

    from flakemill.builder import step

    def in_place_of_commands(_: str, work: Path, __: Path, variables: dict[str, str], ___: str) -> None:
        os.environ.update(variables)
        with chdir(work):
            _call(phase)

    step.make(phase, Path(phase["outputs"]["out"]), in_place_of_commands)


def _call(phase: Attributes) -> None:
    try:
        function_of(phase)(phase)
    except FlakemillError as error:
        raise BuildError(f"{phase['option']}: {error}") from None

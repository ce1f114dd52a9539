"""Runs the phase that the attribute `call` names, such as "shuffle.send"."""

import json
import os
from importlib import import_module
from pathlib import Path

from flakemill.builder import log
from flakemill.builder.attributes import Attributes, read_attributes
from flakemill.errors import BuildError, FlakemillError


def run(phase: Attributes) -> None:
    for folder in phase.get("outputs", {}).values():
        Path(folder).mkdir()
    module, function = phase["call"].split(".")
    try:
        getattr(import_module(f"flakemill.corpus.{module}"), function)(phase)
    except FlakemillError as error:
        raise BuildError(f"{phase['option']}: {error}") from None


if __name__ == "__main__":
    # A phase that filters a shard is the command of an ordinary step, which keeps the ledger.
    as_command = os.environ.get("FLAKEMILL_PHASE")
    log.run_main(lambda: run(json.loads(as_command) if as_command else read_attributes()))

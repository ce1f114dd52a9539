"""All tasks of an operation in one builder, on its cores. See prepare/steps/together.nix."""

import gc
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from itertools import groupby
from multiprocessing import get_context
from multiprocessing.connection import wait
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flakemill.builder import log
from flakemill.builder.attributes import Attributes
from flakemill.corpus import phases
from flakemill.errors import BuildError

# What tasks import on first use. Loaded here, it is loaded once.
_USED_LATE = (
    "pyarrow.compute",
    "flakemill.builder.keeping",
    "flakemill.builder.provenance",
    "flakemill.builder.step",
    "flakemill.formats.parquet_rows",
    "flakemill.records.accounts.journal_drops",
)


def run_all(job: Attributes) -> None:
    for module in _USED_LATE:
        import_module(module)
    cores = int(os.environ.get("NIX_BUILD_CORES") or 0) or os.cpu_count() or 1
    for _, tasks in groupby(job["tasks"], itemgetter("call")):
        _run_side_by_side([task | {"stored": job["stored"], "isLocal": True} for task in tasks], cores)
    for folder in Path(job["outputs"]["scratch"]).iterdir():
        shutil.rmtree(folder)


def _run_side_by_side(tasks: Sequence[Attributes], cores: int) -> None:
    """A step needs a process of its own for its counts. Other tasks take turns, and so reuse memory."""
    count = len(tasks) if tasks[0].get("isStep") else min(cores, len(tasks))
    phases.function_of(tasks[0])
    gc.freeze()  # or each would copy the pages of all objects
    running: dict[Any, Any] = {}

    def finish_one() -> None:
        process = running.pop(wait(running)[0])
        process.join()
        if process.exitcode == -signal.SIGKILL:
            raise BuildError("a task was killed, which usually means that memory ran out. Try fewer --cores.")
        if process.exitcode:
            sys.exit(1)  # it has said why

    for own in (tasks[start::count] for start in range(count)):
        if len(running) == cores:
            finish_one()
        # As a daemon, it ends with this process.
        process = get_context("fork").Process(target=log.run_main, args=[partial(_run, own)], daemon=True)
        process.start()
        running[process.sentinel] = process
    while running:
        finish_one()


def _run(tasks: Sequence[Attributes]) -> None:
    for task in tasks:
        with TemporaryDirectory() as top:
            os.environ["NIX_BUILD_TOP"] = top
            phases.run(task)
        for part in task.get("parts", ()):  # each has one reader
            shutil.rmtree(part)

"""Runs a command in a fresh process on chosen cores, and measures it. Linux only."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).absolute().parents[1]

# A process inherits its parent's peak memory, so a small one stands between us and the command.
_LAUNCHER = """
import os, sys, time
report, cores, *command = sys.argv[1:]
os.sched_setaffinity(0, map(int, cores.split(",")))
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
with open(report, "w") as file:
    print(time.perf_counter() - start, usage.ru_maxrss, usage.ru_utime + usage.ru_stime, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class BenchmarkError(Exception):
    """A benchmark cannot run."""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float  # the resident memory of the process, or of the largest child that it waited for
    stdout: str
    cpu_seconds: float  # with the children that it waited for

    def json(self) -> Any:
        """What the last line of the output holds."""
        return json.loads(self.stdout.splitlines()[-1])


def run_pinned(
    command: Sequence[str | Path],
    *,
    cores: int | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Path = ROOT,
) -> Run:
    """Run `command` on the first `cores` of our cores, or on all, with `env` added to the environment."""
    if sys.platform != "linux":
        raise BenchmarkError("the benchmarks pin processes to cores, which needs Linux")
    allowed = sorted(os.sched_getaffinity(0))
    if cores is not None and cores > len(allowed):
        raise BenchmarkError(f"this benchmark needs {cores} cores, and the process may use {len(allowed)}")
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as report:
        launcher = [sys.executable, "-ISc", _LAUNCHER, report.name, ",".join(map(str, allowed[:cores]))]
        done = subprocess.run(
            launcher + words,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            raise BenchmarkError(f"{shlex.join(words)} failed:\n{done.stderr[-3000:]}")
        seconds, kibibytes, cpu_seconds = map(float, report.read().split())
    return Run(seconds, kibibytes * 1024 / 1e6, done.stdout, cpu_seconds)

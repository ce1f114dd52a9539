"""What a step's commands leave behind them: processes that still run, and files that are unfinished."""

import ctypes
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from flakemill import _unfinished
from flakemill.errors import BuildError

# Time for a helper that ends by itself, as gzip does in `tee >(gzip > a.gz)`.
GRACE_SECONDS = 5
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of every process that loses its own, so that none can slip away."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def require_ended(holds_output: Callable[[], bool], option: str) -> dict[int, int]:
    """Fail unless the processes that outlived the commands end soon. Return the status of each, by its id."""
    deadline, statuses = time.monotonic() + GRACE_SECONDS, dict[int, int]()
    while _reap(statuses) or holds_output():
        if time.monotonic() > deadline:
            names = ", ".join(kill_descendants()) or "unknown"
            raise BuildError(
                f"{option}.commands: a process in the background ({names}) was still running after the "
                "commands had ended, so its work may be cut short. End the commands with `wait`, or stop a "
                "process that is no longer needed with `kill`."
            )
        time.sleep(0.002)
    return statuses


def _reap(statuses: dict[int, int]) -> bool:
    """Collect the children that have ended, and say whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            statuses[ended[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        return False
    return True


def kill_descendants() -> list[str]:
    """Returns their names."""
    processes = dict(_descendants())
    for pid in processes:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return sorted(set(processes.values()))


def _descendants() -> Iterator[tuple[int, str]]:
    """The id and the name of each. Where there is no /proc, none is found."""
    children = defaultdict(list)
    for status in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            start, _, fields = (status / "stat").read_text(errors="replace").rpartition(")")
            children[int(fields.split()[1])].append((int(status.name), start.partition("(")[2]))
    parents = [os.getpid()]
    for parent in parents:
        yield from children[parent]
        parents += (pid for pid, _ in children[parent])


def require_finished(marks: Path, handled: set[int], work: Path, cache: Path, option: str) -> None:
    """Fail if one of our writers did not finish, unless the script or, in `handled`, the commands know."""
    for path in _unfinished.marked(marks, handled):
        if not path.is_relative_to(cache.resolve()):  # which is no loss
            raise BuildError(
                f"{option}.commands: `{os.path.relpath(path, work.resolve())}` was left unfinished, though "
                "the commands ended without an error. The job that wrote it failed, exited early, or was "
                "killed for lack of memory. In Python, ask each worker for its result or its exit status."
            )

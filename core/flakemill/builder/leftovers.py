"""What a step's commands leave behind them: processes that still run, and files that are unfinished."""

import ctypes
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from flakemill import _unfinished
from flakemill.builder import log
from flakemill.errors import BuildError

# Time for a helper that ends by itself, as gzip does in `tee >(gzip > a.gz)`.
GRACE_SECONDS = 5.0
_PR_SET_CHILD_SUBREAPER = 36
_WAIT = "Wait for each job by its id, as in `job & pid=$!` and then `wait $pid`"


@dataclass
class Survivors:
    """The processes that outlived the commands, and the files that they were writing."""

    names: list[str] = field(default_factory=list)
    written: set[Path] = field(default_factory=set)


def adopt_orphans() -> None:
    """Become the parent of every process that loses its own, so that none can slip away."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def stop_survivors(work: Path, holds_output: Callable[[], bool]) -> Survivors:
    """Let the processes that are left finish, and kill those that do not in time."""
    before, deadline = None, time.monotonic() + GRACE_SECONDS
    while _has_children() or holds_output():
        before = _stamps(work) if before is None else before
        if time.monotonic() > deadline:
            processes = dict(_descendants())
            written = {path for pid in processes for path in _open_for_writing(pid)}
            for pid in processes:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            # A loop that appends has its file open for moments only.
            written |= {path for path, stamp in _stamps(work).items() if before.get(path) != stamp}
            return Survivors(sorted(set(processes.values())) or ["unknown"], written)
        time.sleep(0.01)
    return Survivors()


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _stamps(work: Path) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for path in (Path(folder, name) for folder, _, names in os.walk(work.resolve()) for name in names):
        with suppress(OSError):
            stamps[path] = path.lstat().st_size, path.lstat().st_mtime_ns
    return stamps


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


def _open_for_writing(pid: int) -> Iterator[Path]:
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if link.lstat().st_mode & 0o200:  # the link's own mode tells how the file was opened
                    yield link.readlink()


def require_whole(kept: Iterable[Path], survivors: Survivors, work: Path, option: str) -> None:
    """Fail if a survivor was writing one of the `kept` files, which are relative to `work`."""
    if not survivors.names:
        return
    names = ", ".join(survivors.names)
    for path in kept:
        if (work / path).resolve() in survivors.written:
            raise BuildError(
                f"{option}.commands: a process in the background ({names}) was still writing `{path}` "
                f"after the commands had ended, so that file may be cut short. {_WAIT}."
            )
    log.say(
        f"warning: {option}.commands: a process in the background ({names}) outlived the commands, and was "
        f"stopped before it could do more. {_WAIT}, or end it with `kill $pid`."
    )


def require_finished(marks: Path, work: Path, cache: Path, option: str) -> list[str]:
    """Fail if one of our writers did not finish, or return a warning if the script caught its error."""
    warnings = []
    for path, is_handled in _unfinished.marked(marks).items():
        name = os.path.relpath(path, work.resolve())
        if path.is_relative_to(cache.resolve()):  # which is no loss
            continue
        if not is_handled:
            raise BuildError(
                f"{option}.commands: `{name}` was left unfinished, though the commands ended without an "
                "error. The job that wrote it failed, exited early, or was killed for lack of memory. "
                f"{_WAIT}, since a bare `wait` hides a failure. In Python, ask each worker for its result."
            )
        warnings.append(f"{option}.commands: writing `{name}` failed, and the script carried on without it.")
    return warnings

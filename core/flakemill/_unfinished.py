"""Marks by which a step learns of a file that one of our writers began and did not finish.

In a step, FLAKEMILL_UNFINISHED names a folder. A writer's mark lies there for as long as its file is
incomplete, so it outlives a process that is killed, or whose error nobody looks at.
"""

import atexit
import hashlib
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

VARIABLE = "FLAKEMILL_UNFINISHED"


class Mark:
    def __init__(self, target: Path) -> None:
        self._path: Path | None = None
        if folder := os.environ.get(VARIABLE):
            name = os.fsencode(os.path.realpath(target))
            # Named after the target, so that a second try that succeeds clears the first one's mark.
            self._path = Path(folder, hashlib.sha256(name).hexdigest())
            self._path.write_bytes(b"0 " + name)

    def clear(self) -> None:
        """The file is complete."""
        if self._path:
            self._path.unlink(missing_ok=True)
            self._path = None

    def give_up(self) -> None:
        """An error has ended the write. Only the way in which this process ends shows who caught it."""
        # A pool of threads catches errors by itself, and one of processes never runs `atexit`.
        in_main = threading.current_thread() is threading.main_thread()
        if self._path and in_main and isinstance(sys.exception(), Exception):  # `sys.exit(0)` is no error
            atexit.register(_note_the_end, self._path)


def _note_the_end(mark: Path) -> None:
    with suppress(FileNotFoundError):
        if hasattr(sys, "last_value"):  # nothing caught it, but the step's commands may handle our failure
            mark.write_bytes(b"%d %s" % (os.getpid(), mark.read_bytes().partition(b" ")[2]))
        else:
            mark.unlink()


def marked(folder: Path, handled: set[int]) -> list[Path]:
    """The unfinished files, but for those of the `handled` processes, which died of an exception."""
    marks = (mark.read_bytes().partition(b" ") for mark in folder.iterdir())
    return sorted(Path(os.fsdecode(name)) for pid, _, name in marks if int(pid or 0) not in handled)

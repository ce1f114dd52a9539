"""A file that has no name until it is complete."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from flakemill._files import atomic_write, partial_beside
from flakemill._unfinished import Mark


class PendingFile:
    """Unlike a file that is renamed into place, this leaves nothing behind a process that is killed."""

    def __init__(self, target: str) -> None:
        self.target = Path(target).absolute()
        self.file: BinaryIO
        try:
            descriptor = os.open(self.target.parent, getattr(os, "O_TMPFILE") | os.O_RDWR, 0o666)  # noqa: B009
        except (AttributeError, OSError):  # not Linux, or a file system such as NFS
            self.file = tempfile.TemporaryFile(dir=self.target.parent)  # noqa: SIM115
        else:
            self.file = os.fdopen(descriptor, "w+b")
        self._staged = partial_beside(self.target)
        self._mark = Mark(self.target)

    def stage(self) -> None:
        """Give the file a hidden name. This may take time or fail; `publish` is only a rename."""
        self.file.flush()
        try:
            # Without a src_dir_fd, which an absolute path ignores, Python would not follow the link.
            os.link(f"/proc/self/fd/{self.file.fileno()}", self._staged, src_dir_fd=self.file.fileno())
        except OSError:
            self.file.seek(0)
            with atomic_write(self._staged) as copy:
                shutil.copyfileobj(self.file, copy, 1 << 22)

    def publish(self) -> None:
        self._staged.replace(self.target)
        self._mark.clear()

    def discard(self) -> None:
        """It is not needed after all, which is no failure."""
        self._mark.clear()
        self.close()

    def close(self) -> None:
        self._mark.give_up()
        self._staged.unlink(missing_ok=True)
        with suppress(OSError):  # a full disk, refusing data that is no longer wanted
            self.file.close()

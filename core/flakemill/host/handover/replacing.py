"""Putting a whole folder in place in one move, where nobody's work is lost by it."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from flakemill.errors import BuildError, FlakemillError
from flakemill.results.integrity import compare_with_manifest

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """An empty, hidden folder on the file system of `target`.

    Its name is always the same, so that each run clears away what a killed one left.
    """
    target = Path(os.path.abspath(target))  # noqa: PTH100  (it may end in "..")
    partial = target.with_name(f".{target.name[:60]}.partial")
    partial.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(partial / "lock").acquire(timeout=0)
    except Timeout:
        raise BuildError(f"Another flakemill is writing {target}. Wait for it to end.") from None
    with held:
        try:
            shutil.rmtree(partial / "work", ignore_errors=True)
            (partial / "work").mkdir()
            yield partial / "work"
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def replace_folder(new: Path, target: Path) -> None:
    """Move `new`, which lies in a scratch folder, to `target`. What was there ends up in that folder."""
    if target.exists():
        exchange = getattr(ctypes.CDLL(None), "renameat2", None)
        if exchange and not exchange(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE):
            return
        # On NFS or macOS, `target` is absent for a moment. It is still never half there.
        target.rename(new.with_name(f"{new.name}.old"))
    new.rename(target)


def require_replaceable(target: Path, *, read: bool = True) -> None:
    """Only an empty folder, or an earlier copy that nobody has changed, may be replaced.

    Without `read` it goes by names and sizes, which is quick enough to ask before a build.
    """
    if not os.path.lexists(target):
        return
    at_stake = "something other than an unchanged result"
    if target.is_dir() and not target.is_symlink():
        if target.resolve() == Path.cwd():
            raise BuildError(f"{target} is the current folder, which cannot be replaced. Name a new one.")
        if not any(target.iterdir()):
            return
        try:
            found = compare_with_manifest(target, read=read)
        except FlakemillError:
            pass
        else:
            if not (own := found.changed + found.extra):
                return
            at_stake += f" ({own[0]})"
    raise BuildError(
        f"{target} holds {at_stake}, which would be lost. Name a new folder, or remove this one."
    )

"""`include`: choosing a source's files by globs."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from flakemill._sequences import first_of
from flakemill.errors import FetchError
from flakemill.formats.table_logs import require_whole_tables

_FILES_SHOWN = 10


def select(paths: list[str], include: Sequence[str] | None, source: str, *, is_pinned: bool) -> list[str]:
    """The paths that any of the globs matches, in order. There is at least one.

    A glob that matches nothing is a slip that would leave files out, unless a hash pins the files.
    """
    if not paths:
        raise FetchError(f"{source} has no files.")
    if include is None:
        return sorted(paths)
    matches = {
        glob: {path for path in paths if fnmatchcase(path, glob + "*" * glob.endswith("/"))}
        for glob in include
    }
    chosen = set().union(*matches.values())
    idle = [glob for glob, found in matches.items() if not found]
    if not chosen or (idle and not is_pinned):
        shown = "".join(f"\n  {path}" for path in first_of(sorted(paths), _FILES_SHOWN))
        raise FetchError(
            f"`include` ({', '.join(idle)}) matches no file of {source}. Correct it or take it out. "
            f"Globs match whole paths, which are:{shown}"
        )
    require_whole_tables(paths, chosen, source)
    return sorted(chosen)

"""`include`: choosing a source's files by globs."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from flakemill._sequences import first_of
from flakemill.errors import FetchError

_FILES_SHOWN = 10


def select(
    paths: list[str], include: Sequence[str] | None, source: str, note: Callable[[str], None]
) -> list[str]:
    """The paths that any of the globs matches, in order. There is at least one."""
    if not paths:
        raise FetchError(f"{source} has no files.")
    if include is None:
        return sorted(paths)
    matches = {
        glob: {path for path in paths if fnmatchcase(path, glob + "*" * glob.endswith("/"))}
        for glob in include
    }
    chosen = set().union(*matches.values())
    if not chosen:
        shown = "".join(f"\n  {path}" for path in first_of(sorted(paths), _FILES_SHOWN))
        raise FetchError(
            f"`include` ({', '.join(include)}) matches no file of {source}. "
            f"Globs match whole paths, which are:{shown}"
        )
    for glob in (glob for glob, found in matches.items() if not found):
        note(f"the glob {glob} in `include` matches no file of {source}.")
    return sorted(chosen)

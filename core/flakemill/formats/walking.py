"""The files that a folder or a glob stands for."""

import glob
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from flakemill.errors import FormatError, MissingFileError
from flakemill.formats.names import HIDDEN, format_of

_WILDCARD = re.compile(r"[*?[]")


def files_below(pattern: str) -> tuple[Path, set[str]]:
    """The folder that `pattern` lies in or is, and the relative names of its files but the hidden ones."""
    root, matches = _matches(pattern)
    # Links are followed, but a file goes by the name of its link.
    return root, {file.relative_to(root).as_posix() for match in matches for file in _walk(match, ())}


def _matches(pattern: str) -> tuple[Path, list[Path]]:
    path = Path(pattern)
    if path.is_dir():
        return path, [path]
    if path.exists():
        raise FormatError(f"{pattern} is not a regular file. Save it to one first.")
    if not _WILDCARD.search(pattern):
        raise MissingFileError(f"{pattern} does not exist.")
    matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207 (absolute patterns)
    if not matches:
        raise MissingFileError(f"No file matches {pattern}.")
    fixed = list(takewhile(lambda part: not _WILDCARD.search(part), path.parts))
    for folder in {match.parent for match in matches}:
        _refuse_unfinished(folder)
    return (
        Path(*fixed),
        [
            match
            for match in matches  # glob gives a name with a dot before it only to a pattern that asks for one
            if not any(
                part[0] != "." and HIDDEN.fullmatch(part.lower()) for part in match.parts[len(fixed) :]
            )
        ],
    )


def _walk(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if path.is_dir():
        real = path.resolve()
        if real in above:
            return
        _refuse_unfinished(path)
        for child in path.iterdir():
            if not HIDDEN.fullmatch(child.name.lower()):
                yield from _walk(child, (*above, real))
    elif path.is_file():
        yield path
    elif format_of(path) and not path.exists():
        raise MissingFileError(f"{path} is a link to a file that does not exist.")


def _refuse_unfinished(folder: Path) -> None:
    """Spark and Hadoop move a job's files out of `_temporary`, and then write `_SUCCESS`."""
    waiting = (path for path in folder.glob("_temporary/**/*") if path.is_file())
    if any(waiting) and not (folder / "_SUCCESS").exists():
        raise FormatError(
            f"{folder} has files in _temporary and no _SUCCESS, so the job that wrote it did not finish. "
            "Run it again or, to read the part that it did finish, remove _temporary."
        )

"""Finding the data files that a path, folder or glob names, and dividing them among readers."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from flakemill._files import StrPath
from flakemill._sequences import listed
from flakemill.errors import FormatError, InvalidTypeError, MissingFileError
from flakemill.formats.folder_doubts import doubts
from flakemill.formats.names import FORMATS, RULES, format_of, plain_name, warn
from flakemill.formats.partitions import DataFile, whole_source, with_partitions
from flakemill.formats.splits import choose_split, warn_of_splits
from flakemill.formats.table_logs import current_files

T = TypeVar("T")

_HIDDEN, _COMPANION, _DOUBTFUL = (
    re.compile("|".join(RULES[kind]), re.DOTALL) for kind in ("hidden", "companions", "doubtful")
)
_PROSE = re.compile(r"\.(md|markdown|rst)")
_OTHER_KINDS = re.compile(r"\.(py|ipynb|sh|nix|lock|toml|ya?ml|cff|jinja|model|pkl|npy|npz|safetensors)")
_BY_PRODUCTS = (".bin", ".idx", ".pyc", ".crc")
_WILDCARD = re.compile(r"[*?[]")


def find_data(
    path: StrPath | Iterable[StrPath], *, format: str | None = None, split: str | None = None
) -> list[DataFile]:
    """The files to read, in order. With a `format`, a file needs no known suffix to count as data."""
    files, searched = [], dict[str, list[DataFile]]()
    for name in _names(path):
        if Path(name).is_file():
            files.append(DataFile(Path(name), Path(name).parent))
        elif found := _search(name, format):
            if split is None:
                warn_of_splits(name, found)
            files += searched.setdefault(name, found)
    files = files if split is None else choose_split(files, split)
    chosen = {file.path for file in files}
    for name, found in searched.items():
        for doubt in doubts(found[0].root, [file.path for file in found if file.path in chosen]):
            warn(f"{name}: {doubt}")
    return files


def data_files(path: StrPath | Iterable[StrPath]) -> list[Path]:
    return [file.path for file in find_data(path)]


def _names(path: StrPath | Iterable[StrPath]) -> list[str]:
    if isinstance(path, str | os.PathLike):
        if not os.fspath(path):
            raise MissingFileError("The path is empty. Name a file, a folder or a glob.")
        return [os.path.expanduser(path)]  # noqa: PTH111 (Path's version raises for "~draft.csv")
    if isinstance(path, bytes) or not isinstance(path, Iterable) or hasattr(path, "read"):
        raise InvalidTypeError(f"path must name a file, a folder or a glob, not be {type(path).__name__}.")
    if names := [name for each in path for name in _names(each)]:
        return names
    raise MissingFileError("The list of paths is empty.")


def _search(name: str, format: str | None) -> list[DataFile]:
    root, matches = _matches(name)
    # Links are followed, but a file goes by the name of its link.
    found = {file for match in matches for file in _walk(match, ()) if not _is_companion(file)}
    files, text_columns = current_files(sorted(found, key=lambda file: file.parts))
    data = [file for file in files if _is_data(file, name, format)]
    others = sorted(set(files) - set(data))
    if not data:
        advice = f" To read {others[0].name}, name it, and pass format= if its suffix is not one of those."
        problem = f"{name} has no data files ({', '.join(FORMATS)}).{advice if others else ''}"
        if not whole_source(root).get("hasData"):
            raise MissingFileError(problem)
        warn(f"This shard is empty, as {problem}")
        return []
    _warn_of_omissions(name, data, others, format)
    return with_partitions(data, root, text_columns)


def _matches(name: str) -> tuple[Path, list[Path]]:
    """The folder that `name` lies in or is, and the files and folders that it stands for."""
    path = Path(name)
    if path.is_dir():
        return path, [path]
    if path.exists():
        raise FormatError(f"{name} is not a regular file. Save it to one first.")
    if not _WILDCARD.search(name):
        raise MissingFileError(f"{name} does not exist.")
    matches = [Path(match) for match in glob.glob(name, recursive=True)]  # noqa: PTH207 (absolute patterns)
    if not matches:
        raise MissingFileError(f"No file matches {name}.")
    fixed = list(takewhile(lambda part: not _WILDCARD.search(part), path.parts))
    return (
        Path(*fixed),
        [
            match
            for match in matches  # glob gives a name with a dot before it only to a pattern that asks for one
            if not any(part[0] != "." and _is_hidden(part) for part in match.parts[len(fixed) :])
        ],
    )


def _walk(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if path.is_dir():
        real = path.resolve()
        if real in above:
            return
        for child in sorted(path.iterdir()):
            if not _is_hidden(child.name):
                yield from _walk(child, (*above, real))
            elif child.name == "_temporary" and any(map(format_of, child.rglob("*"))):
                warn(f"Left out {child}. The job that was writing there may not have finished.")
    elif path.is_file():
        yield path
    elif format_of(path) and not path.exists():
        raise MissingFileError(f"{path} is a link to a file that does not exist.")


def _is_hidden(name: str) -> bool:
    return bool(_HIDDEN.fullmatch(name.lower()))


def _is_companion(file: Path) -> bool:
    beside = RULES["companionsBeside"].get(file.name)
    return bool(_COMPANION.fullmatch(str(plain_name(file))) or (beside and file.with_name(beside).exists()))


def _is_data(file: Path, pattern: str, format: str | None) -> bool:
    name = plain_name(file)
    if _DOUBTFUL.fullmatch(str(name)):
        return False
    if format_of(file) or not format:
        return bool(format_of(file))
    if pattern.endswith(f"*{file.suffix}"):  # as for a corpus of code
        return True
    if _PROSE.fullmatch(name.suffix):
        return format == "text"
    return not (_OTHER_KINDS.fullmatch(name.suffix) or name.suffix in _BY_PRODUCTS)


def _warn_of_omissions(name: str, data: list[Path], others: list[Path], format: str | None) -> None:
    """Name whatever could have been meant as data."""
    read = {plain_name(file).suffix for file in data}
    left = Counter(name.suffix for name in set(map(plain_name, others)))
    doubtful, unknown = [], []
    for file in others:
        suffix = plain_name(file).suffix
        is_lone_aside = left[suffix] == 1 and (_PROSE.fullmatch(suffix) or _OTHER_KINDS.fullmatch(suffix))
        if _DOUBTFUL.fullmatch(str(plain_name(file))):
            doubtful += [file.name] * (suffix in read)
        elif suffix not in _BY_PRODUCTS and (format or not is_lone_aside):
            unknown.append(file.name)
    if doubtful:
        warn(
            f"{name}: left out {listed(doubtful, 8)}, as such names usually describe data rather than "
            "hold it. To read a file whatever its name, pass its own path."
        )
    if unknown:
        warn(
            f"{name}: left out {len(unknown)} file(s) of no known format: {listed(unknown, 8)}. "
            f'To read them, pass format= and a glob such as "**/*{Path(unknown[0]).suffix}".'
        )


def share(files: Sequence[T], reader: int, readers: int) -> list[tuple[T, tuple[int, int]]]:
    """One reader's files, each with the part of it to read.

    Files are dealt out whole while there is one for everybody. Each of the rest is divided among a group.
    """
    left = len(files) % readers
    whole = len(files) - left
    shares = [(file, (0, 1)) for file in files[reader:whole:readers]]
    if left:
        part, which = divmod(reader, left)
        shares.append((files[whole + which], (part, len(range(which, readers, left)))))
    return shares

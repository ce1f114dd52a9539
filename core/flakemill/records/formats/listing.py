"""Finding the data files that a path, folder or glob names, and dividing them among readers."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidTypeError, MissingFileError
from flakemill.records.formats.names import FORMATS, format_of, plain_name, warn

T = TypeVar("T")

_NOT_DATA = re.compile(
    r"""
    read_?me([-_. ].*)?\.(txt|md|rst|html|pdf) | read_?me
    | (licen[cs]es?(-[^.]*)?|copying|notice|changelog|sha\d+sums?|md5sums?|checksums|requirements)(\.txt)?
    | authors | citation | makefile | thumbs\.db | desktop\.ini | _success | _(common_)?metadata
    | (.*[-_.])?(tokenizer|tokenizer_config|special_tokens_map|added_tokens|chat_template)\.json
    | (.*-)?(vocab\.json|vocab\.txt|merges\.txt)
    | (config|generation_config|dataset_infos?|dataset_dict|.*\.meta|.*\.safetensors\.index)\.json
    | .*~
    """,
    re.VERBOSE,
)
_OTHER_KINDS = re.compile(
    r"\.(md|rst|py|pyc|ipynb|sh|nix|lock|toml|ya?ml|cff|jinja|model|bin|idx|pkl|npy|npz|safetensors|crc)"
)
_HIDDEN = (".", "~$", "__MACOSX", "__pycache__")


def data_files(path: StrPath | Iterable[StrPath], *, any_name: bool = False) -> list[Path]:
    """The files to read, in order. With `any_name`, a file needs no known suffix to count as data."""
    if not isinstance(path, str | os.PathLike):
        if isinstance(path, bytes) or not isinstance(path, Iterable) or hasattr(path, "read"):
            raise InvalidTypeError(
                f"path must name a file, a folder or a glob, not be {type(path).__name__}."
            )
        if files := [file for each in path for file in data_files(each, any_name=any_name)]:
            return files
        raise MissingFileError("The list of paths is empty.")
    name = os.path.expanduser(path)  # noqa: PTH111 (Path's version raises for a file named "~draft.csv")
    if not name:
        raise MissingFileError("The path is empty. Name a file, a folder or a glob.")
    if Path(name).is_file():
        return [Path(name)]
    # Links are followed, but a file goes by the name of its link.
    found = {file for root in _roots(name) for file in _walk(root, ()) if not _is_companion(file, name)}
    files = sorted(found, key=lambda file: file.parts)
    unknown = [] if any_name else [file for file in files if not format_of(file)]
    if len(unknown) == len(files):
        others = f" To read files such as {unknown[0].name}, pass format=." if unknown else ""
        raise MissingFileError(f"{name} has no data files ({', '.join(FORMATS)}).{others}")
    if unknown:
        warn(f"{name}: left out {len(unknown)} file(s) of no known format, such as {unknown[0]}.")
    return [file for file in files if any_name or format_of(file)]


def _roots(name: str) -> list[Path]:
    if Path(name).is_dir():
        return [Path(name)]
    if Path(name).exists():
        raise FormatError(f"{name} is not a regular file. Save it to one first.")
    if not re.search(r"[*?[]", name):
        raise MissingFileError(f"{name} does not exist.")
    matches = [Path(match) for match in glob.glob(name, recursive=True)]  # noqa: PTH207 (absolute patterns)
    if not matches:
        raise MissingFileError(f"No file matches {name}.")
    return [match for match in matches if not any(part.startswith(_HIDDEN[1:]) for part in match.parts)]


def _walk(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if path.is_dir():
        real = path.resolve()
        if real not in above:
            for child in path.iterdir():
                if not child.name.startswith(_HIDDEN):
                    yield from _walk(child, (*above, real))
    elif path.is_file():
        yield path
    elif format_of(path) and not path.exists():
        raise MissingFileError(f"{path} is a link to a file that does not exist.")


def _is_companion(file: Path, pattern: str) -> bool:
    name = str(plain_name(file))
    if name == "state.json":  # of Dataset.save_to_disk
        return file.with_name("dataset_info.json").exists()
    is_asked_for = pattern.endswith(f"*{file.suffix}")  # a corpus of code or Markdown
    return bool(_NOT_DATA.fullmatch(name) or (_OTHER_KINDS.fullmatch(file.suffix) and not is_asked_for))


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

"""`load`: a dropped pickle, checked against its result's manifest."""

import hashlib
import os
import warnings
from pathlib import Path
from typing import Any

from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidTypeError, InvalidValueError, MissingFileError
from flakemill.results import manifest

_STORE = "/nix/store/"


def load(path: StrPath) -> Any:
    """Open a pickle from a result, such as `load("result/corpus.pkl")`, without running code from it.

    The file must have the size and SHA-256 that the manifest beside or above it gives; with no manifest,
    there is a warning. It may hold plain data, NumPy arrays and flakemill's tokenizers and datasets.
    Anything else is a `FlakemillError`.
    """
    from flakemill.results.unpickler import read_pickle

    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"load takes the path of a pickle, not {type(path).__name__}")
    path = Path(path)
    if path.is_dir():
        example = min(path.glob("*.pkl"), default=path / "corpus.pkl")
        raise InvalidValueError(f"{path} is a folder. Name a pickle in it, such as {example}.")
    if not followed(path).exists():
        raise MissingFileError(f"{path} does not exist. Build the dataset, or correct the path.")
    entry = listed_entry(path)
    # One handle for both, so that the bytes that were checked are those that are read.
    with followed(path).open("rb") as file:
        if entry is None:
            warnings.warn(
                f"no {manifest.NAME} lists {path}, so it is loaded without a check for damage. "
                "Copy a result as a whole folder to keep its manifest.",
                stacklevel=2,
            )
        elif (size := os.fstat(file.fileno()).st_size) != entry.size:
            raise _changed(path, f"it has {size:,} bytes, not {entry.size:,}")
        elif hashlib.file_digest(file, "sha256").hexdigest() != entry.sha256:
            raise _changed(path, "its SHA-256 differs")
        return read_pickle(file, path)


def followed(path: Path) -> Path:
    """`path`, or its target if it is a link within a private store, which is written as if under /nix."""
    if not path.is_symlink():
        return path
    root, inside, _ = str(path.parent.resolve()).partition(_STORE)
    target = str(path.readlink())
    return followed(Path(root + target)) if root and inside and target.startswith(_STORE) else path


def _changed(path: Path, how: str) -> FormatError:
    return FormatError(f"{path} does not match its manifest: {how}. Build or copy the result again.")


def listed_entry(path: Path) -> manifest.FileEntry | None:
    """What the nearest manifest that lists `path` says of it."""
    # First by the name it was given, as a shard's file is a link out of the result that lists it.
    places = [path.parent.resolve() / path.name, Path(os.path.normpath(path.absolute())), path.resolve()]
    for place in dict.fromkeys(places):
        for folder in place.parents:
            if os.path.isfile(folder / manifest.NAME):  # noqa: PTH113 - false, too, if access is denied
                files = manifest.Manifest.read(folder).files
                if (name := place.relative_to(folder).as_posix()) in files:
                    return files[name]
    if (path.resolve().parent / manifest.NAME).is_file():
        raise FormatError(f"{path} is not in the manifest beside it, so the build did not make it.")
    return None

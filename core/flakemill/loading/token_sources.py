"""Finds the token files that a path, a list or a mixture names."""

import glob
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from flakemill._files import StrPath
from flakemill.errors import InvalidValueError
from flakemill.loading.mixing import checked_weight
from flakemill.tokens import files
from flakemill.tokens.encoding import Encoder
from flakemill.tokens.files import Pair


def each_part(source: object) -> Iterator[Any]:
    """The things that a source joins, however its lists are nested."""
    if isinstance(source, list | tuple):
        for part in source:
            yield from each_part(part)
    else:
        yield source


def find_prefixes(path: StrPath) -> list[str]:
    """The token files that a prefix, a file, a folder or a glob names. There may be none."""
    name = os.path.expanduser(path)  # noqa: PTH111
    if Path(name).is_dir():
        found = _prefixes_under(name)
        _warn_of_mixed_splits(name, found)
        if found or not Path(name + files.IDX).is_file():
            return found
    if Path(name).is_file():
        return [name] if name.endswith((files.BIN, files.IDX)) else []
    if any(Path(name + suffix).exists() for suffix in (files.IDX, files.BIN)):
        return [name]
    matches = glob.glob(name, recursive=True)  # noqa: PTH207
    stems = {match[:-4] for match in matches if match.endswith((files.BIN, files.IDX))}
    return files.token_prefixes(stem + files.IDX for stem in stems)


def _prefixes_under(folder: str) -> list[str]:
    found = {path: path.rpartition("/")[2] for path in _files_under(folder, ())}
    # Among pairs, a `.bin` with the name of one is a shard that lost its index, not some other file.
    usual = {name.removesuffix(files.IDX) + files.BIN for name in found.values() if name.endswith(files.IDX)}
    indexes = [path.removesuffix(files.BIN) + files.IDX for path, name in found.items() if name in usual]
    return files.token_prefixes([*found, *indexes])


def _files_under(folder: str, above: tuple[Path, ...]) -> Iterator[str]:
    if (real := Path(folder).resolve()) not in above:  # links may lead in a circle
        for entry in list(os.scandir(folder)):
            if not entry.name.startswith("."):
                yield from _files_under(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


def _warn_of_mixed_splits(folder: str, prefixes: list[str]) -> None:
    words = {word for prefix in prefixes for word in re.findall("[a-z]+", prefix[len(folder) :].lower())}
    if "train" in words and (held_out := sorted(words & {"val", "valid", "validation", "dev", "test"})):
        warnings.warn(
            f"{folder} holds both train and {held_out[0]} token files, and all are read as one dataset; "
            "name one by its prefix or a glob",
            stacklevel=2,
        )


def weighted_paths(path: object) -> list[tuple[object, Fraction]]:
    if not isinstance(path, Mapping):
        return [(path, Fraction(1))]
    weighted = [(name, share) for name, weight in path.items() if (share := checked_weight(weight, name))]
    if not weighted:
        raise InvalidValueError("a mixture needs at least one path with a weight above 0")
    return weighted


def common_tokenizer(pairs: list[Pair], given: Encoder | None) -> str | None:
    """The fingerprint that all pairs share. A pair from another program has none, and is trusted."""
    makers = {pair.meta["tokenizer"]: pair.prefix for pair in reversed(pairs) if pair.meta}
    if given is not None and (
        others := [name for maker, name in makers.items() if maker != given.fingerprint]
    ):
        raise InvalidValueError(
            f"{others[0]} was made by a different tokenizer from the one given; token files need none"
        )
    if len(makers) > 1:
        first, second, *_ = makers.values()
        raise InvalidValueError(
            f"{first} and {second} were made by different tokenizers, so their ids mean different things; "
            "build both with one tokenizer"
        )
    return next(iter(makers), None)

"""Finds the token files that a path, a list or a mixture names."""

import os
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from flakemill._files import StrPath
from flakemill.errors import InvalidValueError
from flakemill.formats.tables import choose_tables, find_tables
from flakemill.formats.walking import files_below
from flakemill.records.cleaning import exact
from flakemill.results.manifest import Manifest
from flakemill.results.result import Result
from flakemill.tokens.files import BIN, IDX, Pair, prefix_of, read_pair, token_prefixes


def each_part(source: object) -> Iterator[Any]:
    """The things that a source joins, however its lists are nested."""
    if isinstance(source, list | tuple):
        for part in source:
            yield from each_part(part)
    else:
        yield source


def find_pairs(path: StrPath, split: str | None, config: str | None) -> list[Pair]:
    """The token files that a prefix, a file, a folder or a glob names, in order. There may be none."""
    name = os.path.expanduser(path)  # noqa: PTH111
    if Path(name).is_dir() and (result := Result(name)).token_tables:
        prefixes = result.token_prefixes(split, config=config)
        states_order = result.manifest and Manifest.read(result.path).tokens
    else:
        root, names = _named_pairs(name)
        tables = choose_tables(find_tables(each + BIN for each in names), name, split, config)
        prefixes = [str(root / file).removesuffix(BIN) for table in tables for file in table.files]
        states_order = None
    # Saved loader states count on this order where no manifest states one.
    return list(map(read_pair, prefixes if states_order else sorted(prefixes)))


def _named_pairs(name: str) -> tuple[Path, list[str]]:
    """A folder, and the prefixes below it."""
    prefix = Path(prefix_of(name))
    if any(Path(f"{prefix}{suffix}").is_file() for suffix in (IDX, BIN)) and not (
        prefix == Path(name) and prefix.is_file()  # text, such as corpus.jsonl beside corpus.jsonl.idx
    ):
        return prefix.parent, [prefix.name]
    if Path(name).exists():
        return Path(name), []
    root, matches = files_below(name)
    return root, token_prefixes(match[:-4] + IDX for match in matches if match.endswith((BIN, IDX)))


def weighted_paths(path: object) -> list[tuple[object, Fraction]]:
    if not isinstance(path, Mapping):
        return [(path, Fraction(1))]
    weighted = [(name, share) for name in path if (share := exact(path[name], f"the weight of {name}"))]
    if not weighted:
        raise InvalidValueError("a mixture needs at least one path with a weight above 0")
    return weighted

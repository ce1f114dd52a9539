"""Sorting a result's rows into the Hub's subsets and splits, and writing those."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from flakemill._sequences import listed
from flakemill.errors import FormatError
from flakemill.formats.arrow_types.casting import TypeConflictError
from flakemill.formats.arrow_types.schemas import agreed_schema, conform_table
from flakemill.formats.columnar import open_parquet
from flakemill.formats.parquet_rows import write_tables
from flakemill.formats.splits import USUAL_SPLITS
from flakemill.formats.tables import Table
from flakemill.host import output
from flakemill.host.handover.hub_types import loadable, loadable_schema
from flakemill.host.handover.pieces import Piece
from flakemill.host.handover.plain_copy import copy_file
from flakemill.results.layout import by_series

DEFAULT = "default"
FILE_BYTES = 500_000_000  # before compression, as `datasets` counts it

_MOST_SERIES = 20

# Pieces by their split and their series, such as ("train", "") or (None, "rejected").
_Parts = dict[tuple[str | None, str], list[Piece]]


def write_subsets(pieces: Sequence[Piece], out: Path, *, join: bool = False) -> list[Table]:
    filled = [piece for piece in pieces if piece.rows]
    for split in sorted({each.split for each in pieces if each.split} - {each.split for each in filled}):
        output.warning(f"The split `{split}` has no rows, so it is left out: `datasets` cannot open one.")
    tables = []
    for name, parts in _by_subset(pieces, join).items():
        members = list(chain(*parts.values()))
        schema = _common_schema(members)
        folder = "data" if name == DEFAULT else "data/" + re.sub(r"[^\w-]", "_", name)
        while name != DEFAULT and (out / folder).exists():  # as for "a.b" beside "a_b"
            folder += "_data"
        (out / folder).mkdir(parents=True, exist_ok=True)
        config, is_default = (None, True) if name == DEFAULT else (name, members[0].is_default)
        for split, each in _by_split(parts).items():
            files = _write_split(out, f"{folder}/{split}", schema, each)
            rows = sum(piece.rows for piece in each)
            tables.append(Table(files, split, config, is_default, rows))
    return tables


def _by_subset(pieces: Sequence[Piece], join: bool) -> dict[str, _Parts]:
    """Those that a README declares. Otherwise pieces go together if named alike or with the same columns."""
    declared: dict[str, _Parts] = defaultdict(lambda: defaultdict(list))
    of_split: dict[str | None, dict[str, Piece]] = defaultdict(dict)
    for piece in pieces:
        if not piece.config:
            of_split[piece.split][piece.origin] = piece
        elif piece.rows:
            declared[piece.config][piece.split, ""].append(piece)
    of_series: dict[str, _Parts] = defaultdict(dict)
    for split, members in of_split.items():
        for series, names in ({"": list(members)} if join else by_series(members)).items():
            if filled := [members[name] for name in names if members[name].rows]:
                of_series[series][split, series] = filled
    if len(of_series) > _MOST_SERIES:
        raise FormatError(
            f"The files have {len(of_series):,} unlike names ({listed(list(of_series), 3)}), and each "
            "would be a split of its own. If they are one table, add --join."
        )
    of_columns: dict[frozenset[str], _Parts] = defaultdict(dict)
    for parts in of_series.values():
        of_columns[frozenset(name for it in chain(*parts.values()) for name in it.schema.names)] |= parts

    def importance(parts: _Parts) -> tuple[bool, int]:
        return any(split for split, _ in parts), sum(piece.rows for piece in chain(*parts.values()))

    subsets = dict(declared)
    for parts in sorted(of_columns.values(), key=importance, reverse=True):
        name = (next(iter(parts))[1] or "data") if subsets else DEFAULT
        while name in subsets:
            name += "_data"
        subsets[name] = parts
    return subsets


def _by_split(parts: _Parts) -> dict[str, list[Piece]]:
    """A file such as rejected.jsonl is a split of its own, and never more of another's rows."""
    written = [split for split, _ in parts]
    splits: dict[str, list[Piece]] = {}
    for (split, series), pieces in parts.items():
        if split is None:
            name = "train" if len(parts) == 1 else series or "other"
        else:
            name = f"{series}_{split}" if series and written.count(split) > 1 else split
        name = re.sub(r"\W", "_", name)
        while name in splits or name == "all":  # which is reserved
            name += "_data"
        splits[name] = pieces
    usual = list(dict.fromkeys(USUAL_SPLITS.values()))

    def position(name: str) -> tuple[int, str]:
        return usual.index(USUAL_SPLITS[name]) if name in USUAL_SPLITS else len(usual), name

    return {name: splits[name] for name in sorted(splits, key=position)}


def _common_schema(pieces: Sequence[Piece]) -> Any:
    try:
        return agreed_schema([piece.schema for piece in pieces])
    except TypeConflictError as error:
        names = listed([piece.origin for piece in pieces], 4)
        raise FormatError(
            f"{names} disagree: {error}. Have the step write them with one `schema=`."
        ) from None


def _batches(pieces: Sequence[Piece], schema: Any) -> Iterator[Any]:
    for piece in pieces:
        try:
            with piece.path.open("rb") as file:
                for _, batch in open_parquet(file, 0)[1]:
                    for name, value in piece.constants.items():
                        if name not in batch.schema.names:
                            batch = batch.append_column(name, pa.repeat(value, len(batch)))
                    yield loadable(conform_table(batch, schema))
        except (TypeConflictError, pa.ArrowException, OSError) as error:
            raise FormatError(f"{piece.origin} cannot be exported exactly: {error}") from None


def _write_split(out: Path, stem: str, schema: Any, pieces: Sequence[Piece]) -> tuple[str, ...]:
    """Returns the names of its files."""

    def numbered(count: int, suffix: str) -> tuple[str, ...]:
        return tuple(f"{stem}-{number:05}-of-{count:05}.{suffix}" for number in range(count))

    if pieces[0].is_tar:
        for piece, name in zip(pieces, names := numbered(len(pieces), "tar"), strict=True):
            copy_file(piece.path, out / name)
        return names
    batches, written = _batches(pieces, schema), list[Path]()
    for first in batches:
        written.append(out / f"{stem}-{len(written)}")
        with written[-1].open("xb") as file:
            write_tables(file, loadable_schema(schema), _one_file(chain([first], batches)))
    for path, name in zip(written, names := numbered(len(written), "parquet"), strict=True):
        path.rename(out / name)
    return names


def _one_file(batches: Iterator[Any]) -> Iterator[Any]:
    size = 0
    for batch in batches:
        yield batch
        if (size := size + batch.nbytes) + batch.nbytes > FILE_BYTES:
            return

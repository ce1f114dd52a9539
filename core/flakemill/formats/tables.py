"""The one rule for which files form which table. It goes by relative names, and opens no file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

import msgspec
from msgspec.structs import replace

from flakemill._sequences import listed
from flakemill.errors import InvalidValueError, MissingFileError
from flakemill.formats.cards import configurations
from flakemill.formats.names import plain_name
from flakemill.formats.splits import PUSHED, USUAL_SPLITS, split_of, tell_splits

ALL = "all"


class Table(msgspec.Struct, frozen=True, omit_defaults=True):
    """The files of one split of one configuration, in reading order."""

    files: tuple[str, ...]
    split: str | None = None  # as it is written, such as "dev"
    config: str | None = None
    default: bool = False  # whether `config` is read when none is named
    rows: int | None = None  # known only to a manifest


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: name.split("/"))


def find_tables(names: Iterable[str], card: str | None = None, has_splits: bool | None = None) -> list[Table]:
    """`card` is the README beside them. A part of a source passes `tell_splits` of the whole."""
    ordered = in_order(names)
    tables = [
        Table(tuple(files), split, config.name, config.is_default)
        for config in configurations(card or "", ordered)
        for declared, matches in config.splits.items()
        for split, files in (
            {declared: in_order(matches)} if declared else _by_split(in_order(matches), has_splits)
        ).items()
    ]
    return tables or [Table(tuple(files), split) for split, files in _by_split(ordered, has_splits).items()]


def _by_split(names: list[str], has_splits: bool | None) -> dict[str | None, list[str]]:
    is_told = tell_splits(names) if has_splits is None else has_splits
    splits: dict[str | None, list[str]] = {}
    for name in names:
        splits.setdefault(split_of(name) if is_told else None, []).append(name)
    return splits


def inherit(tables: Sequence[Table], source: Sequence[Table]) -> list[Table]:
    """A shard's file belongs where its source's file of that name does.

    Any other belongs where the whole source does, if that is one table, unless its own name tells a split.
    """
    namesakes: dict[str, list[Table]] = {}  # several configurations may share a file
    for origin in source:
        for name in origin.files:
            namesakes.setdefault(_without_suffixes(name), []).append(origin)
    whole = source if len({origin.files for origin in source}) == 1 else ()
    placed = []
    for table in tables:
        places: dict[tuple[str | None, str | None, bool], list[str]] = {}
        for name in table.files:
            same = namesakes.get(_without_suffixes(name))
            for origin in [table] if table.config else same or whole or [table]:
                split = origin.split if same else table.split or origin.split
                places.setdefault((split, origin.config, origin.default), []).append(name)
        placed += [Table(tuple(names), *place) for place, names in places.items()]
    return [replace(it, files=tuple(in_order(it.files))) for it in join_tables({"": placed})]


def _without_suffixes(name: str) -> str:
    folder, _, file = name.rpartition("/")
    return f"{folder}/{file[: len(plain_name(file).stem)]}"


def join_tables(parts: Mapping[str, Sequence[Table]]) -> list[Table]:
    """The tables of several folders as those of the one above. A key is a prefix, such as "shards/0/"."""
    groups: dict[tuple[str | None, str | None], list[Table]] = {}
    for prefix, tables in parts.items():
        for table in tables:
            moved = replace(table, files=tuple(prefix + name for name in table.files))
            groups.setdefault((table.config, table.split), []).append(moved)
    return [
        replace(
            group[0],
            files=tuple(name for table in group for name in table.files),
            rows=None if any(it.rows is None for it in group) else sum(it.rows or 0 for it in group),
        )
        for group in groups.values()
    ]


def choose_tables(
    tables: Sequence[Table], where: object, split: str | None = None, config: str | None = None
) -> list[Table]:
    """The table that was asked for, or the only one. `where` names the folder in errors."""
    for option, value in ("split", split), ("config", config):
        if value is not None and not (isinstance(value, str) and value):
            raise InvalidValueError(f'{option} must be a name or "all", not {value!r}.')
    chosen = _choose_config(tables, where, config)
    if split == ALL or not chosen:
        return chosen
    if split is not None:
        chosen = of_split(chosen, split) or _unnamed_as_train(chosen, where, split)
    filled = _filled(chosen)
    if len({table.split for table in filled}) > 1:
        example = next(table.split for table in filled[::-1] if table.split)
        raise InvalidValueError(
            f"{where} holds {_splits_in_words(filled)}, which must not mix unasked. Name one, as in "
            f'split="{"train" if not split and of_split(filled, "train") else example}", or name its files. '
            'split="all" reads them as one.'
        )
    return filled


def _filled(tables: Sequence[Table]) -> list[Table]:
    """A shard that was asked for another split than its own leaves a table with no rows."""
    return [table for table in tables if table.rows != 0] or list(tables[:1])


def _choose_config(tables: Sequence[Table], where: object, config: str | None) -> list[Table]:
    names = sorted({table.config or "default" for table in tables})
    if config == ALL and ALL not in names:
        return list(tables)
    if config is not None and tables:
        if config not in names:
            raise MissingFileError(f"{where} has no configuration {config!r}, only {listed(names, 20)}.")
        return [table for table in tables if (table.config or "default") == config]
    filled = _filled(tables)
    candidates = {table.config for table in filled if table.default} or {table.config for table in filled}
    if len(candidates) > 1:
        raise InvalidValueError(
            f"{where} holds the configurations {listed(names, 20)}, and its README makes none the default. "
            f'Name one, as in config="{names[0]}". config="all" reads them as one.'
        )
    return [table for table in tables if table.config in candidates]


def of_split(tables: Sequence[Table], split: str) -> list[Table]:
    """By the name itself, then by another word for it, then by a file or folder such as holdout/."""
    wanted = split.lower()
    if exact := [table for table in tables if (table.split or "").lower() == wanted]:
        return exact
    if wanted in USUAL_SPLITS:
        # What was pushed to the Hub can have both "dev" and "validation", so its names are exact.
        return [it for it in tables if USUAL_SPLITS.get(it.split or "") == wanted and not _is_pushed(it)]
    parts = (
        replace(table, files=tuple(name for name in table.files if wanted in _words(name)), rows=None)
        for table in tables
    )
    return [table for table in parts if table.files]


def _is_pushed(table: Table) -> bool:
    match = PUSHED.fullmatch(PurePosixPath(table.files[0]).name.lower())
    return bool(match and match[1] == table.split)


def _words(name: str) -> list[str | None]:
    folders = [part.removeprefix("split=") for part in name.lower().split("/")[:-1]]
    return [*folders, plain_name(name).stem, split_of(name)]


def _unnamed_as_train(tables: Sequence[Table], where: object, split: str) -> list[Table]:
    if split.lower() == "train" and not any(table.split for table in tables):
        return list(tables)
    raise MissingFileError(f"{where} has no split {split!r}. It holds {_splits_in_words(tables)}.")


def _splits_in_words(tables: Sequence[Table]) -> str:
    names = sorted({table.split for table in tables if table.split})
    named = [f"the split{'s' * (len(names) > 1)} {listed(names, 20)}"] if names else []
    unnamed = [f"files that tell no split, such as {it.files[0]}" for it in tables if not it.split][:1]
    return " and ".join(named + unnamed)

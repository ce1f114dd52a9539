"""Finding the data files that a path, folder or glob names, and dividing them among readers."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from flakemill._files import StrPath
from flakemill.errors import FlakemillError, InvalidTypeError, MissingFileError
from flakemill.formats import folder_checks
from flakemill.formats.descriptions import (
    is_shards_part,
    nearest_card,
    nearest_contents,
    whole_source,
    within,
)
from flakemill.formats.names import (
    FORMATS,
    contents_among,
    data_names,
    format_of,
    may_hold_records,
    without_companions,
    without_descriptions,
)
from flakemill.formats.partitions import DataFile, partition_values
from flakemill.formats.splits import USUAL_SPLITS, series_of
from flakemill.formats.table_logs import read_logs
from flakemill.formats.tables import ALL, Table, choose_tables, find_tables, in_order, of_split
from flakemill.formats.walking import files_below

T = TypeVar("T")


def find_data(
    path: StrPath | Iterable[StrPath],
    *,
    format: str | None = None,
    split: str | None = None,
    config: str | None = None,
) -> list[DataFile]:
    """The files to read, in order. With a `format`, a file needs no known suffix to count as data."""
    names = _names(path)
    named = {name: Path(name) for name in names if Path(name).is_file()}
    wanted = _of_named(named, split) if named and split is not None else named
    files = []
    for name in names:
        if name not in named:
            files += _search(name, format, split, config)
        elif name in wanted:
            files.append(DataFile(named[name], named[name].parent))
    return files


def names_in_source(files: Sequence[DataFile]) -> list[str]:
    """Each file's path below a step's source, or else below the folder that all were looked for in."""
    paths = [os.path.normpath(file.path.absolute()) for file in files]
    source = os.environ.get("dataset")
    if source and all(path.startswith(f"{source}/") for path in paths):
        # A shard that follows another step's shard is given just that one's folder.
        follows = is_shards_part(Path(source)) and "FLAKEMILL_WHOLE_SOURCE" not in os.environ
        prefix = f"shards/{os.environ['shard']}/" if follows else ""
        return [prefix + path.removeprefix(f"{source}/") for path in paths]
    top = os.path.commonpath({os.path.normpath(file.root.absolute()) for file in files} or ["/"])
    return [os.path.relpath(path, top) for path in paths]


def tables_in(folder: Path) -> list[Table]:
    """What `folder` holds, unchecked. Empty if that cannot be told."""
    with suppress(FlakemillError):
        root, names = files_below(str(folder))
        prefix, contents = nearest_contents(root)
        if contents.tables is not None:
            return within(contents.tables, prefix, names)
        # A script may read what we cannot, such as an image, and its output still has that file's split.
        return _by_the_rule(root, data_names(names) or without_companions(names))
    return []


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


def _of_named(files: dict[str, Path], split: str) -> set[str]:
    """Those of these files that belong to `split`, by what they are in their own folders."""
    by_folder: dict[Path, dict[str, str]] = {}
    for name, file in files.items():
        by_folder.setdefault(file.parent, {})[file.name] = name
    tables = []
    for folder, names in by_folder.items():
        prefix, contents = nearest_contents(folder)
        found = within(contents.tables or [], prefix, set(names))
        if {name for table in found for name in table.files} != set(names):
            found = _by_the_rule(folder, names)
        tables += [Table(tuple(names[name] for name in table.files), table.split) for table in found]
    first = next(iter(files))
    chosen = _choose(tables, Path(first), first if len(files) == 1 else "The list of files", split, None)
    return {name for table in chosen for name in table.files}


def _search(pattern: str, format: str | None, split: str | None, config: str | None) -> list[DataFile]:
    root, found = files_below(pattern)
    is_folder, whole = root == Path(pattern), whole_source(root)
    logs = read_logs(root, found)
    current = found - logs.outdated
    candidates = in_order(contents_among(current) if format == "files" else without_companions(current))
    data = _data_among(candidates, pattern, format, whole.suffixes)

    prefix, contents = nearest_contents(root)
    if is_folder and not prefix:
        folder_checks.require_as_listed(root, contents, found)
    tables = within(contents.tables or [], prefix, current)
    listed = {name for table in tables for name in table.files}
    is_listed = bool(listed) and ((is_folder and not format) or listed.issuperset(data))
    tables = tables if is_listed else _by_the_rule(root, data)
    if not tables and not whole.suffixes:
        advice = [
            f" To read {it}, name it, and pass format= if its suffix is none of those." for it in candidates
        ]
        raise MissingFileError(f"{pattern} has no data files ({', '.join(FORMATS)}).{''.join(advice[:1])}")
    table_of = {
        name: table for table in _choose(tables, root, pattern, split, config) for name in table.files
    }
    names = _in_shards_order(table_of, prefix, contents.shards)

    if format != "files":
        is_settled = is_listed or any(table.config for table in tables)
        left_out = [] if is_settled else in_order(set(candidates).difference(data))
        if split not in (None, ALL) and (whole.has_splits or any(table.split for table in tables)):
            left_out = [
                name for it in of_split(find_tables(left_out, None, True), str(split)) for name in it.files
            ]
        folder_checks.check_files(pattern, root, names, left_out)
        if is_folder and not is_shards_part(root):
            in_store = root.resolve().is_relative_to(os.environ.get("NIX_STORE") or "/nix/store")
            folder_checks.require_whole_sets(names, root, may_be_sample=in_store)
        if is_folder and not is_settled:
            folder_checks.refuse_doubtful(pattern, names)

    partitions = partition_values({*data, *names}, whole.text_columns) | logs.partitions
    return [
        DataFile(root / name, root, partitions[name], table.split, table.config, logs.schemas.get(name))
        for name, table in zip(names, map(table_of.__getitem__, names), strict=True)
    ]


def _data_among(names: list[str], pattern: str, format: str | None, suffixes: list[str]) -> list[str]:
    if format == "files":
        return names

    def is_data(name: str) -> bool:
        if format in ("webdataset", "warc", "excel") and format_of(name):
            return format_of(name) == format
        is_asked_for = pattern.endswith(f"*{Path(name).suffix}") and "." in name  # as for a corpus of code
        return bool(format_of(name) or (format and (is_asked_for or may_hold_records(name, format))))

    return without_descriptions(list(filter(is_data, names)), suffixes)


def _by_the_rule(root: Path, names: Collection[str]) -> list[Table]:
    has_splits = whole_source(root).has_splits
    prefix, card = nearest_card(root)
    declared = find_tables([prefix + name for name in names], card, has_splits) if card else []
    if any(table.config for table in declared):
        return within(declared, prefix, set(names))
    tables = find_tables(names, None, has_splits)
    if len(tables) != 1 or tables[0].split:
        return tables
    if has_splits:  # other shards have train.jsonl, say, and this one's holdout.jsonl is no part of that
        return [replace(tables[0], split=series_of(tables[0].files[0]) or "other")]
    own = root.absolute().name.lower()
    return [replace(tables[0], split=own)] if own in USUAL_SPLITS else tables


def _choose(
    tables: list[Table], root: Path, where: str, split: str | None, config: str | None
) -> list[Table]:
    try:
        return choose_tables(tables, where, split, config)
    except MissingFileError:
        if is_shards_part(root) and any(table.split or table.config for table in tables):
            return []
        raise


def _in_shards_order(names: Iterable[str], prefix: str, shards: list[str]) -> list[str]:
    places: dict[tuple[str, ...], int] = {("shards", shard): place for place, shard in enumerate(shards)}
    return sorted(in_order(names), key=lambda name: places.get(tuple((prefix + name).split("/")[:2]), -1))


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

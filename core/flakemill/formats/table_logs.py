"""Folders in which a log says which files are current. Deleted rows lie in the other files."""

import glob
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from flakemill._optional import optional
from flakemill.errors import FormatError, MissingFileError
from flakemill.formats.names import RULES, Record, format_of

_DELTA = "Delta Lake"
_EXPORT_ADVICE = "Export the table to plain Parquet with the program that wrote it."
_SIGNS: dict[str, str] = RULES["tableLogs"]


@dataclass
class Logs:
    outdated: set[str] = field(default_factory=set)
    partitions: dict[str, Record] = field(default_factory=dict)  # by file, as are `schemas`
    schemas: dict[str, Any] = field(default_factory=dict)


class _Saved(msgspec.Struct):
    """The `state.json` or `dataset_dict.json` of `save_to_disk`."""

    splits: list[str] = []
    files: list[dict[str, str]] = msgspec.field(name="_data_files", default=[])


def require_whole_tables(paths: Collection[str], chosen: Collection[str], source: str) -> None:
    """Refuse to pin some of a table's files. `paths` are all those of the source."""
    tables = {
        "".join(f"{part}/" for part in path.split("/")[: -1 - sign.count("/")]): kind
        for path in paths
        for kind, sign in reversed(_SIGNS.items())
        if sign.partition("*")[0] in path and PurePosixPath(path).match(sign)
    }
    for folder, kind in tables.items():
        inside = {path for path in paths if path.startswith(folder)}
        if any(map(format_of, inside.intersection(chosen))) and not inside.issubset(chosen):
            raise _part_of_table(f"{folder} in {source}" if folder else source, kind)


def require_outside_tables(folder: str, has_match: Callable[[str], bool]) -> None:
    """Refuse to pin a folder within a table. `has_match` tries a glob on the folder's file system."""
    for above in PurePosixPath(folder).parents:
        for kind, sign in _SIGNS.items():
            if "/" in sign and above.name and has_match(f"{glob.escape(str(above))}/{sign}"):
                raise _part_of_table(str(above), kind)


def _part_of_table(table: str, kind: str) -> FormatError:
    return FormatError(
        f"{table} is a table ({kind}) whose log says which rows are current, so a part of it may hold "
        f"deleted rows. {'Pin all of it, with its log.' if kind == _DELTA else _EXPORT_ADVICE}"
    )


def _log_kind(folder: Path, *, holds_files: bool) -> str | None:
    """A sign that is no subfolder counts only beside the files, which spares listing every folder above."""
    signs = {kind: sign for kind, sign in _SIGNS.items() if holds_files or "/" in sign}
    return next((kind for kind, sign in signs.items() if any(folder.glob(sign))), None)


def read_logs(root: Path, names: Collection[str]) -> Logs:
    """What the logs in and above `root` say of these files below it."""
    paths = {name: Path(os.path.normpath(root.absolute() / name)) for name in names}
    beside: dict[Path, list[str]] = {}
    for name, path in paths.items():
        beside.setdefault(path.parent, []).append(name)
    below: dict[Path, list[str]] = {}
    for parent, files in beside.items():
        for folder in parent, *parent.parents:
            below.setdefault(folder, []).extend(files)
    logs = Logs()
    for folder, inside in below.items():
        if (kind := _log_kind(folder, holds_files=folder in beside)) == _DELTA:
            schema, current = _delta_table(folder)
            logs.outdated.update(name for name in inside if paths[name] not in current)
            logs.partitions |= {name: current.get(paths[name], {}) for name in inside}
            logs.schemas |= dict.fromkeys(inside, schema)
        elif kind:
            raise FormatError(
                f"{folder} is a table ({kind}) whose log says which rows are current, and flakemill does not "
                f"read that log. {_EXPORT_ADVICE}"
            )
        elif folder in beside and (saved := _saved_files(folder)):
            arrow = (name for name in beside[folder] if format_of(name) == "arrow")
            logs.outdated.update(name for name in arrow if paths[name] not in saved)
        elif (splits := folder / "dataset_dict.json").is_file():
            kept = {folder / split for split in _saved(splits).splits}
            arrow = (name for name in inside if format_of(name) == "arrow")
            logs.outdated.update(name for name in arrow if kept and paths[name].parent not in kept)
    return logs


def _saved(path: Path) -> _Saved:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Saved)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}, which lists the data files, is damaged: {error}.") from None


def _saved_files(folder: Path) -> set[Path]:
    state = folder / "state.json"
    if not (state.is_file() and (folder / "dataset_info.json").is_file()):
        return set()
    files = {folder / it.get("filename", "") for it in _saved(state).files}
    _require_all(folder, files)
    return files


def _delta_table(folder: Path) -> tuple[Any, dict[Path, Record]]:
    """The latest version's schema, and its files with the values of their partitions."""
    deltalake = optional("deltalake", "delta", f"Reading the Delta Lake table {folder}")
    from pyarrow.dataset import get_partition_keys

    try:
        dataset = deltalake.DeltaTable(folder).to_pyarrow_dataset()
    except Exception as error:  # its Rust core raises plain ones too
        reason = str(error).partition("\n")[0].partition(" Use ")[0]
        raise FormatError(
            f"The Delta Lake table {folder} cannot be read: {reason} {_EXPORT_ADVICE}"
        ) from None
    files = {folder / it.path: get_partition_keys(it.partition_expression) for it in dataset.get_fragments()}
    _require_all(folder, files)
    return dataset.schema, files


def _require_all(folder: Path, files: Collection[Path]) -> None:
    if missing := sorted(file for file in files if not (file.is_file() and file.is_relative_to(folder))):
        raise MissingFileError(
            f"{folder} lacks {len(missing)} of the {len(files)} files that it lists, such as {missing[0]}. "
            "Copy or download it again, whole."
        )

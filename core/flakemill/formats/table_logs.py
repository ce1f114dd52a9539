"""Folders in which a log says which files are current. Those of earlier versions lie among them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from flakemill.errors import FormatError
from flakemill.formats.names import RULES, format_of, warn

_EXPORT = "Export the table to plain Parquet with the program that wrote it."


def current_files(files: list[Path]) -> tuple[list[Path], set[str]]:
    """`files` less the outdated ones, and the partition columns that a log declares to be text."""
    below: dict[Path, list[Path]] = {}
    for file in files:
        for folder in _absolute(file).parents:
            below.setdefault(folder, []).append(file)
    outdated: set[Path] = set()
    text_columns: set[str] = set()
    for folder, inside in below.items():
        kind = next((kind for kind, sign in RULES["tableLogs"].items() if any(folder.glob(sign))), None)
        try:
            if kind == "Delta Lake":
                current, columns = _delta_table(folder)
                outdated |= _unlisted(folder, inside, "parquet", current)
                text_columns |= columns
            elif kind:
                outdated |= {file for file in inside if _absolute(file).parent == folder / "metadata"}
                warn(
                    f"{folder} holds a table of {kind}, whose log is not read. All its data files were read, "
                    f"so rows that were changed or deleted may be among the records. {_EXPORT}"
                )
            elif (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file():
                listed = json.loads((folder / "state.json").read_bytes()).get("_data_files", ())
                beside = [file for file in inside if listed and _absolute(file).parent == folder]
                outdated |= _unlisted(folder, beside, "arrow", {entry["filename"] for entry in listed})
        except FormatError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            log = folder / ("_delta_log" if kind else "state.json")
            raise FormatError(f"{log}, which lists the data files, is damaged: {error!r}.") from None
    return [file for file in files if file not in outdated], text_columns


def _absolute(file: Path) -> Path:
    return Path(os.path.normpath(file.absolute()))


def _unlisted(folder: Path, files: list[Path], format: str, names: set[str]) -> set[Path]:
    listed = {_absolute(folder / name) for name in names}
    if missing := sorted(name for name in names if not (folder / name).exists()):
        warn(f"{folder} lacks {len(missing)} of the {len(names)} files that it lists, such as {missing[0]}.")
    return {file for file in files if format_of(file) == format and _absolute(file) not in listed}


def _delta_table(folder: Path) -> tuple[set[str], set[str]]:
    """The files of the latest version, and its columns of text."""
    added: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    for actions in _delta_commits(folder / "_delta_log"):
        # A commit that deletes rows in place removes and adds one path, in either order.
        for action in sorted(actions, key=lambda action: not action.get("remove")):
            if action.get("remove"):
                added.pop(unquote(action["remove"]["path"]), None)
            elif action.get("add"):
                added[unquote(action["add"]["path"])] = action["add"]
            metadata = action.get("metaData") or metadata
    if any(add.get("deletionVector") for add in added.values()):
        raise FormatError(
            f"{folder} is a Delta Lake table with deletion vectors, which are not read. {_EXPORT}"
        )
    if dict(metadata.get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none":
        raise FormatError(f"{folder} is a Delta Lake table with column mapping, which is not read. {_EXPORT}")
    fields = json.loads(metadata.get("schemaString") or "{}").get("fields", ())
    return set(added), {field["name"] for field in fields if field["type"] == "string"}


def _delta_commits(log: Path) -> Iterator[list[dict[str, Any]]]:
    """The actions of each version, from a checkpoint on if the first versions have been cleared away."""
    versions = {int(file.stem): file for file in log.glob("*.json") if re.fullmatch("[0-9]{20}", file.stem)}
    start = 0
    checkpoints = sorted(log.glob("*.checkpoint*.parquet"))
    if checkpoints and len(versions) <= max(versions, default=0):
        import pyarrow.parquet as pq

        start = int(checkpoints[-1].name[:20]) + 1
        parts = [file for file in checkpoints if file.name[:20] == checkpoints[-1].name[:20]]
        actions = [action for part in parts for action in pq.read_table(part).to_pylist()]
        if any(action.get("sidecar") for action in actions):
            raise FormatError(f"{log} has a checkpoint with sidecar files, which are not read. {_EXPORT}")
        yield actions
    for version in range(start, max(versions, default=0) + 1):
        if version not in versions:
            raise FormatError(f"{log} lacks version {version}, so the table's current files are not known.")
        yield [json.loads(line) for line in versions[version].read_bytes().splitlines() if line.strip()]

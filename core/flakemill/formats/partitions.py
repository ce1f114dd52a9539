"""Columns that pandas, Spark and Hive keep in folder names, as in `lang=en/part-0.parquet`."""

import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from flakemill.formats.names import RULES

_INTEGER = re.compile(RULES["integer"])
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class DataFile:
    path: Path
    root: Path  # the folder in which it was looked for; only the names below that have a meaning
    partition: dict[str, str | int | None] = field(default_factory=dict)


def whole_source(path: Path) -> dict[str, Any]:
    """Where `path` is in a shard that sees one file of its source, what Nix has seen of all the files."""
    facts, folder = os.environ.get("FLAKEMILL_WHOLE_SOURCE"), os.environ.get("dataset")
    return dict(json.loads(facts)) if facts and folder and path.absolute().is_relative_to(folder) else {}


def with_partitions(files: list[Path], root: Path, text_columns: Collection[str]) -> list[DataFile]:
    """A column holds integers if every value is written as one would be, so "007" makes it text."""
    written = {
        folder: dict(part.split("=", 1) for part in folder.relative_to(root).parts if part.find("=") > 0)
        for folder in {file.parent for file in files}
    }
    texts = {name for each in written.values() for name, text in each.items() if not _INTEGER.fullmatch(text)}
    texts |= {*text_columns, *whole_source(root).get("textColumns", ())}
    values: dict[Path, dict[str, str | int | None]] = {
        folder: {
            unquote(name): None if text == _NULL else unquote(text) if name in texts else int(text)
            for name, text in each.items()
        }
        for folder, each in written.items()
    }
    return [DataFile(file, root, values[file.parent]) for file in files]

"""Columns that pandas, Spark and Hive keep in folder names, as in `lang=en/part-0.parquet`."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from flakemill.formats.names import RULES, Record

_INTEGER = re.compile(RULES["integer"])
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class DataFile:
    path: Path
    root: Path  # the folder in which it was looked for; only the names below that have a meaning
    partition: Record = field(default_factory=dict)
    split: str | None = None
    config: str | None = None
    schema: Any = None  # of the Delta table that it belongs to

    @property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()


def partition_values(names: Collection[str], text_columns: Collection[str]) -> dict[str, Record]:
    """By file. A column holds integers if every value is written as one would be, so "007" makes it text."""
    written = {
        name: dict(part.split("=", 1) for part in name.split("/")[:-1] if part.find("=") > 0)
        for name in names
    }
    texts = {key for each in written.values() for key, text in each.items() if not _INTEGER.fullmatch(text)}
    texts.update(text_columns)
    return {
        name: {
            unquote(key): None if text == _NULL else unquote(text) if key in texts else int(text)
            for key, text in each.items()
        }
        for name, each in written.items()
    }

"""Telling `datasets` the splits, order and types of a gathered result, which it would otherwise guess."""

import glob
import json
from collections.abc import Mapping, Sequence
from typing import Any

from flakemill.formats.names import format_of
from flakemill.formats.tables import Table
from flakemill.results.layout import hub_split_names
from flakemill.results.shapes import ARROW_NAMES, Shape

NAME = ".huggingface.yaml"


def configs(tables: Sequence[Table], splits: Sequence[str | None]) -> list[dict[str, Any]]:
    """The `configs` of a card, with these names for the tables' splits.

    Each file is named, as a pattern would also match what others have put in a repository.
    """
    found: dict[str, dict[str, Any]] = {}
    for table, split in zip(tables, splits, strict=True):
        name = table.config or "default"
        config = found.setdefault(name, {"config_name": name, "data_files": []})
        config["data_files"].append({"split": split, "path": list(map(glob.escape, table.files))})
        config |= {"default": True} if table.default else {}
    return list(found.values())


def card(tables: Sequence[Table], shape: Shape) -> str:
    """For tables of one format. `shape` is that of text files whose start does not tell it, or None."""
    named = configs(tables, hub_split_names(tables))
    described = {"features": _fields(shape)} if shape else {}
    if format_of(tables[0].files[0]) == "jsonl":
        infos = [{"config_name": it["config_name"], **described} for it in named]
        content = {"configs": named, "dataset_info": infos}
    else:  # the reader of CSV takes its types from there
        content = {"configs": [config | described for config in named]}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def _fields(shape: Mapping[str, Shape]) -> list[dict[str, Any]]:
    return [{"name": name, **_feature(inner)} for name, inner in shape.items()]


def _feature(shape: Shape) -> dict[str, Any]:
    if isinstance(shape, list):
        item = _feature(shape[0])
        return {"list": item.get("dtype") or item.get("struct") or item}
    if isinstance(shape, dict):
        return {"struct": _fields(shape)} if shape else {"dtype": "json"}
    return {"dtype": {"any": "json", "date": "timestamp[s]"}.get(shape) or ARROW_NAMES[shape]}

"""Telling `datasets` the types of JSON Lines shards, which it would otherwise take from the first alone."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from flakemill.builder.card_features import features
from flakemill.errors import FormatError
from flakemill.records.arrow_types.casting import family
from flakemill.records.arrow_types.schemas import common_schema
from flakemill.records.formats.compression import read_chunks

NAME = ".huggingface.yaml"
# `datasets` looks at this much of the first file. Reading all of every shard again would hold up the build.
_FIRST_SAMPLE, _SAMPLE = 10 << 20, 1 << 20


def sampled_schemas(out: Path, names: Sequence[str]) -> dict[str, Any]:
    """Without the files of which Arrow can make no table."""
    schemas: dict[str, Any] = {}
    for name in names:
        try:
            sample = _first_lines(out / name, _SAMPLE if schemas else _FIRST_SAMPLE)
            options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(sample) + 1)
            schemas[name] = pyarrow.json.read_json(pa.BufferReader(sample), options).schema
        except (pa.ArrowException, FormatError):
            continue
    return schemas


def _first_lines(path: Path, size: int) -> bytearray:
    sample = bytearray()
    for chunk in read_chunks(path):
        if len(sample) >= size and b"\n" in chunk:
            return sample + chunk.partition(b"\n")[0]
        sample += chunk
    return sample


def card(schemas: Sequence[Any]) -> str | None:
    """The text for NAME, or None if the first schema holds them all. Raises Misfit."""
    common = common_schema([_as_written(schema) for schema in schemas])
    if common.equals(_as_written(schemas[0])):
        return None
    return json.dumps({"dataset_info": {"features": features(common)}}, indent=2, ensure_ascii=False) + "\n"


def _as_written(schema: Any) -> Any:
    """Arrow takes some strings for times, and JSON has none."""

    def plain(field: Any) -> Any:
        kind = family(field.type)
        if kind == "struct":
            return field.with_type(pa.struct(map(plain, field.type)))
        if kind == "list":
            return field.with_type(pa.list_(plain(field.type.value_field)))
        return field.with_type(pa.string()) if kind == "local time" else field

    return pa.schema(map(plain, schema))

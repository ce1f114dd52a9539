"""Telling `datasets` the types of shards in text, which it would otherwise take from the first alone."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from flakemill.builder.card_features import features
from flakemill.errors import FormatError
from flakemill.formats.arrow_types.casting import Misfit
from flakemill.formats.arrow_types.schemas import common_schema
from flakemill.formats.compression import read_chunks
from flakemill.formats.names import format_of

NAME = ".huggingface.yaml"
# `datasets` looks at this much of the first file. Reading all of a large result again would hold up the
# build, so the other files share an allowance.
_FIRST_SAMPLE, _SHARED, _LEAST_SAMPLE = 10 << 20, 64 << 20, 1 << 20
_CHANGE = re.compile(r"Column\(/(.*)\) changed from (\w+) to (\w+)")


def sampled_schemas(out: Path, names: Sequence[str]) -> tuple[dict[str, Any], dict[str, Misfit]]:
    """Of the files of which Arrow can make a table, and what is wrong with those that follow one."""
    schemas, misfits = dict[str, Any](), {}
    size = max(_SHARED // len(names), _LEAST_SAMPLE)
    for name in names:
        try:
            schemas[name] = _schema(_first_lines(out / name, size if schemas else _FIRST_SAMPLE), name)
        except (pa.ArrowException, FormatError) as error:
            # If the first file mixes types too, `datasets` sees that and allows for it.
            if names[0] in schemas and (change := _CHANGE.search(str(error))):
                field = change[1].replace("/[]", "").replace("/", ".")
                misfits[name] = Misfit(field, f"it holds both {change[2]} and {change[3]}")
    return schemas, misfits


def _schema(sample: bytearray, name: str) -> Any:
    options = {"use_threads": False, "block_size": len(sample) + 1}
    if format_of(name) == "jsonl":
        return pyarrow.json.read_json(pa.BufferReader(sample), pyarrow.json.ReadOptions(**options)).schema
    delimiter = "," if format_of(name) == "csv" else "\t"
    layout = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    table = pyarrow.csv.read_csv(pa.BufferReader(sample), pyarrow.csv.ReadOptions(**options), layout)
    # `datasets` takes strings for times in JSON, as Arrow does, but not in CSV.
    return pa.schema(
        it.with_type(pa.string()) if pa.types.is_temporal(it.type) else it for it in table.schema
    )


def _first_lines(path: Path, size: int) -> bytearray:
    sample = bytearray()
    for chunk in read_chunks(path):
        if len(sample) >= size and b"\n" in chunk:
            return sample + chunk.partition(b"\n")[0]
        sample += chunk
    return sample


def card(schemas: Sequence[Any], *, has_header: bool) -> str | None:
    """The text for NAME, or None if the first schema holds them all. Raises Misfit."""
    common = common_schema(schemas)
    for field in common if has_header else ():  # no card helps these
        if not all(field in list(schema) for schema in schemas):
            raise Misfit(field.name, f"only some of them hold {field.type} in it")
    if common.equals(schemas[0]):
        return None
    return json.dumps({"dataset_info": {"features": features(common)}}, indent=2, ensure_ascii=False) + "\n"

"""Sorting a result's tables into the Hub's subsets and splits, and writing those."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from flakemill.errors import FormatError
from flakemill.formats.arrow_types.casting import Misfit, as_list, list_of
from flakemill.formats.arrow_types.schemas import common_schema, conform_table, lost_features
from flakemill.formats.columnar import open_parquet
from flakemill.formats.parquet_rows import write_tables
from flakemill.formats.splits import USUAL_SPLITS
from flakemill.host import output

DEFAULT = "default"
FILE_BYTES = 500_000_000  # before compression, as `datasets` counts it


@dataclass(frozen=True)
class Table:
    """Rows from the result, as a Parquet file."""

    origin: str  # where they lie in the result
    path: Path
    split: str | None
    topic: str  # what is left of the name without the split and the numbers
    constants: Mapping[str, object] = field(default_factory=dict)  # columns that only folder names hold

    @property
    def schema(self) -> Any:
        schema = pq.read_schema(self.path)
        for name, value in self.constants.items():
            if name not in schema.names:
                schema = schema.append(pa.field(name, pa.scalar(value).type))
        return schema


class Split(NamedTuple):
    files: list[Path]
    rows: int
    size: int


class Subset(NamedTuple):
    schema: Any
    splits: dict[str, Split]


def topic_of(stem: str, split: str | None) -> str:
    words = re.findall(r"[a-z]+", stem.lower().replace(split or "\0", " "))
    return "_".join(word for word in words if word not in ("of", "part", "shard", "data"))


def _grouped(tables: Sequence[Table]) -> dict[str, list[Table]]:
    """Tables belong together if they are named alike or have the same columns. The largest group leads."""
    by_topic = defaultdict(list)
    for table in tables:
        by_topic[table.topic].append(table)
    by_columns: dict[frozenset[str], list[Table]] = defaultdict(list)
    for alike in by_topic.values():
        by_columns[frozenset(name for table in alike for name in table.schema.names)] += alike

    def importance(group: list[Table]) -> tuple[bool, int]:
        return any(table.split for table in group), sum(
            pq.read_metadata(each.path).num_rows for each in group
        )

    first, *rest = sorted(by_columns.values(), key=importance, reverse=True)
    others = {group[0].topic or "data": group for group in rest}
    return {DEFAULT: first} | {
        f"{name}_data" if name == DEFAULT else name: group for name, group in others.items()
    }


def _by_split(tables: Sequence[Table]) -> dict[str, list[Table]]:
    """Beside named splits, a file such as rejected.jsonl is a split of its own, not more training data."""
    has_splits = any(table.split for table in tables)
    splits = defaultdict(list)
    for table in tables:
        name = table.split or ((table.topic or "other") if has_splits else "train")
        splits["all_data" if name == "all" else re.sub(r"\W", "_", name)].append(table)  # "all" is reserved
    usual = list(dict.fromkeys(USUAL_SPLITS.values()))

    def position(name: str) -> tuple[int, str]:
        return usual.index(USUAL_SPLITS[name]) if name in USUAL_SPLITS else len(usual), name

    return {name: splits[name] for name in sorted(splits, key=position)}


def _common_schema(tables: Sequence[Table]) -> Any:
    schemas = [table.schema for table in tables]
    try:
        schema = common_schema(schemas)
        if lost := lost_features(schemas, schema):
            raise Misfit(lost[0], "its features, such as the names of its labels, differ")
    except Misfit as error:
        names = ", ".join(table.origin for table in tables[:4]) + " and others" * (len(tables) > 4)
        raise FormatError(
            f"{names} disagree: {error}. Have the step write them with one `schema=`."
        ) from None
    return pa.schema(map(_without_maps, schema), schema.metadata)


def _without_maps(field: Any) -> Any:
    """`datasets` cannot open a map, so it becomes a list of keys and values."""
    if "map<" not in str(field.type):
        return field
    kind = as_list(field.type) if pa.types.is_map(field.type) else field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_without_maps, kind)))
    return field.with_type(list_of(_without_maps(kind.value_field).type))


def _warn_of_joined(split: str, tables: Sequence[Table]) -> None:
    """The files of several shards belong together, and so do those that are only numbered differently."""
    first: dict[str, tuple[str, str]] = {}
    for table in tables:
        shard = match[0] if (match := re.match("shards/[^/]+/", table.origin)) else ""
        pattern = re.sub(r"[^/]*=[^/]*/|[0-9a-f-]{16,}|\d+", "", table.origin.removeprefix(shard))
        other, name = first.setdefault(shard, (pattern, table.origin))
        if other != pattern:
            output.warning(
                f"{name} and {table.origin} were joined in the split `{split}`. If one is a copy or is to "
                "stay apart, have the step leave it out or name it for another split."
            )
            return


def _rows(tables: Sequence[Table], schema: Any) -> Iterator[Any]:
    for table in tables:
        try:
            with table.path.open("rb") as file:
                for _, batch in open_parquet(file, 0)[1]:
                    for name, value in table.constants.items():
                        if name not in batch.schema.names:
                            batch = batch.append_column(name, pa.repeat(value, len(batch)))
                    yield conform_table(batch, schema)
        except (Misfit, pa.ArrowException, OSError) as error:
            raise FormatError(f"{table.origin} cannot be exported exactly: {error}") from None


def _write_split(folder: Path, split: str, schema: Any, batches: Iterator[Any]) -> Split:
    sizes: list[int] = []

    def one_file(first: Any) -> Iterator[Any]:
        for batch in chain([first], batches):
            sizes[-1] += batch.nbytes
            yield batch
            if sizes[-1] + batch.nbytes > FILE_BYTES:
                return

    folder.mkdir(parents=True, exist_ok=True)
    for first in batches:
        sizes.append(0)
        with (folder / f"{split}-{len(sizes) - 1:05}").open("wb") as file:
            write_tables(file, schema, one_file(first))
    names = [folder / f"{split}-{number:05}" for number in range(len(sizes))]
    files = [path.rename(f"{path}-of-{len(names):05}.parquet") for path in names]
    return Split(files, sum(pq.read_metadata(file).num_rows for file in files), sum(sizes))


def write_subsets(tables: Sequence[Table], folder: Path) -> dict[str, Subset]:
    filled = [table for table in tables if pq.read_metadata(table.path).num_rows]
    for split in sorted({each.split for each in tables if each.split} - {each.split for each in filled}):
        output.warning(f"The split `{split}` has no rows, so it is left out: `datasets` cannot open one.")
    subsets = {}
    for name, group in (_grouped(filled) if filled else {}).items():
        schema, splits = _common_schema(group), {}
        place = folder / "data" if name == DEFAULT else folder / "data" / name
        for split, members in _by_split(group).items():
            _warn_of_joined(split, members)
            splits[split] = _write_split(place, split, schema, _rows(members, schema))
        subsets[name] = Subset(schema, splits)
    return subsets

"""Data files as one `pyarrow.dataset.Dataset`, with the values that `read_records` gives.

Arrow reads Parquet and most JSON Lines where they lie. It would misread other files, so those are
converted to Parquet once, in the user's cache.
"""

from collections.abc import Sequence
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq

from flakemill._files import cache_folder, sha256_of
from flakemill.errors import FormatError, InvalidTypeError
from flakemill.formats.arrow_types.casting import TypeConflictError, list_of
from flakemill.formats.arrow_types.schemas import agreed_schema
from flakemill.formats.compression import compression_of
from flakemill.formats.names import format_of
from flakemill.formats.partitions import DataFile
from flakemill.records import read_records, write_records
from flakemill.results import shapes

_ARROW_DECOMPRESSES = {".jsonl": None, ".gz": "gzip", ".bz2": "bzip2"}
_ARROW_BLOCK = 1_000_000


class _Readable(NamedTuple):
    path: Path
    schema: Any
    is_json: bool = False


def dataset_of(files: Sequence[DataFile]) -> Any:
    """Each file's `partition` becomes columns, unless the file has its own of those names."""
    readable = [(_readable(file.path), file.partition) for file in files]
    schemas = [
        pa.schema(
            [*it.schema, *((name, pa.scalar(value).type) for name, value in _added(it, constants).items())],
            it.schema.metadata,
        )
        for it, constants in readable
    ]
    try:
        schema = agreed_schema(schemas or [pa.schema([])])
    except TypeConflictError as conflict:
        raise FormatError(
            f"{files[0].root}: the files disagree on the field {conflict.path!r}: {conflict.problem}. "
            "Have the step write them with one schema=."
        ) from None
    parquet, lines = ds.ParquetFileFormat(), ds.JsonFileFormat()
    fragments = [
        (lines if it.is_json else parquet).make_fragment(
            str(it.path), pyarrow.fs.LocalFileSystem(), _expression(_added(it, constants))
        )
        for it, constants in readable
        if it.schema.names
    ]
    runs: list[list[Any]] = []  # of one format each
    for fragment in fragments:
        if not runs or runs[-1][0].format.default_extname != fragment.format.default_extname:
            runs.append([])
        runs[-1].append(fragment)
    parts = [ds.FileSystemDataset(run, schema, run[0].format, run[0].filesystem) for run in runs]
    return parts[0] if len(parts) == 1 else ds.UnionDataset(schema, parts)


def _added(file: _Readable, constants: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in constants.items() if name not in file.schema.names}


def _expression(constants: dict[str, Any]) -> Any:
    terms = [ds.field(name) == value for name, value in constants.items() if value is not None]
    return reduce(and_, terms) if terms else None


def _readable(path: Path) -> _Readable:
    is_direct = _ARROW_DECOMPRESSES.get(path.suffix, "") == compression_of(path)
    survey = shapes.survey_json_lines(path) if format_of(path) == "jsonl" and is_direct else None
    # Arrow fails on a longer line, and gives nulls for a field that its first block lacks.
    is_plain = survey and not survey.is_late and survey.block < _ARROW_BLOCK
    if survey and is_plain and (kind := _arrow_type(survey.shape)) is not None:
        return _Readable(path, pa.schema(kind), is_json=True)
    return _Readable(parquet := as_parquet(path), pq.read_schema(parquet))


def as_parquet(path: Path, spare: Path | None = None) -> Path:
    """The file itself, or else its records in a new file at `spare`, by default in the user's cache."""
    try:
        if format_of(path) == "parquet" and not compression_of(path) and _reads_alike_everywhere(path):
            return path
    except (pa.ArrowException, OSError) as error:
        raise FormatError(f"{path} is damaged, or is not Parquet: {error}") from None
    copy = spare or _cache() / f"{sha256_of(path)}.{format_of(path)}.pq"
    if not copy.exists():
        try:
            write_records(copy, read_records(path))
        except InvalidTypeError as error:
            problem = str(error).replace(str(copy), str(path)).partition(". Convert")[0]
            raise FormatError(f"{problem}. Give it one type.") from None
    return copy


def _cache() -> Path:
    """By release, as a later one may read a file better."""
    from importlib.metadata import PackageNotFoundError, version  # slow to import

    try:
        return cache_folder() / "tables" / version("flakemill")
    except PackageNotFoundError:  # in a step, whose cache is its own
        return cache_folder() / "tables"


def _reads_alike_everywhere(path: Path) -> bool:
    """Not with a column that pandas keeps in the metadata alone, or with Spark's times."""
    with pq.ParquetFile(path) as file:
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        has_index = any(isinstance(index, dict) and index.get("name") for index in indexes)
        return not has_index and all(column.physical_type != "INT96" for column in file.schema)


def _arrow_type(shape: shapes.Shape) -> Any:
    """None if the values fit none."""
    if isinstance(shape, str):
        return pa.type_for_alias(shapes.ARROW_NAMES[shape]) if shape != "any" else None
    kinds = list(map(_arrow_type, shape.values() if isinstance(shape, dict) else shape))
    if any(kind is None for kind in kinds):
        return None
    return pa.struct(zip(shape, kinds, strict=True)) if isinstance(shape, dict) else list_of(kinds[0])

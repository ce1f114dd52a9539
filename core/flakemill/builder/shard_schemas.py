"""Making a step's shards agree on one schema, as many readers take the first file's for all.

Each shard notes the schemas of its files, so that comparing them takes the manifests alone.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from flakemill._files import partial_beside
from flakemill.errors import BuildError
from flakemill.formats.names import format_of
from flakemill.results import shapes
from flakemill.results.manifest import FileSchema, Manifest
from flakemill.results.measure import arrow_schema
from flakemill.results.shapes import Shape


def schemas_in(folder: Path, manifest: Manifest) -> dict[str, FileSchema]:
    names = (name for table in manifest.tables or () for name in table.files)
    return {name: it for name in names if (it := _schema_of(folder / name, manifest.files[name].rows))}


def _schema_of(path: Path, rows: int | None) -> FileSchema | None:
    format = format_of(path)
    if format in ("parquet", "arrow") and rows is not None:  # or it is not what its name says
        from flakemill.formats.arrow_types.features import features_of, with_features

        schema = arrow_schema(path)
        return FileSchema(arrow=with_features(schema, features_of(schema)).serialize().to_pybytes())
    surveys = {"jsonl": shapes.survey_json_lines, "csv": shapes.survey_csv, "tsv": shapes.survey_csv}
    survey = surveys[format](path) if format in surveys else None
    return FileSchema(shape=survey.shape, is_late=survey.is_late) if survey else None


def _disagreement(name: str, field: str, problem: object) -> BuildError:
    advice = "Give write_records a schema=." if format_of(name) == "parquet" else "Give it one type."
    _, shard, file = name.split("/", 2)
    return BuildError(
        f"shard {shard}: the field {field!r} of `{file}` disagrees with another shard: {problem}. {advice}"
    )


def _joined(files: Mapping[str, Any], join: Callable[[list[Any], str], Any]) -> Any:
    """`join` takes schemas and the file to blame, which is the first that does not fit those before it."""
    names, every = list(files), list(files.values())

    def fails(last: int) -> bool:
        try:
            join(every[: last + 1], names[last])
        except BuildError:
            return True
        return False

    try:
        return join(every, names[-1])
    except BuildError:
        last = bisect_left(range(len(names)), True, hi=len(names) - 1, key=fails)
    return join(every[: last + 1], names[last])


@contextmanager
def _naming(name: str) -> Iterator[None]:
    from flakemill.formats.arrow_types.casting import TypeConflictError

    try:
        yield
    except TypeConflictError as conflict:
        raise _disagreement(name, conflict.path, conflict.problem) from None


def narrower_files(schemas: Mapping[str, bytes], filled: Iterable[str]) -> dict[str, Any]:
    """The Parquet files that lack some of the common Arrow schema, each with that schema.

    Files with no rows have no say in it, so only those in `filled` can disagree.
    """
    if len(set(schemas.values())) < 2:
        return {}
    import pyarrow as pa

    from flakemill.formats.arrow_types.features import features_of
    from flakemill.formats.arrow_types.schemas import agreed_schema

    parsed = {stored: pa.ipc.read_schema(pa.py_buffer(stored)) for stored in dict.fromkeys(schemas.values())}

    def join(every: list[bytes], name: str) -> Any:
        with _naming(name):
            return agreed_schema([parsed[stored] for stored in dict.fromkeys(every)])

    common = _joined({name: schemas[name] for name in filled} or schemas, join)
    whole = {
        stored
        for stored, schema in parsed.items()
        if schema.equals(common) and features_of(common).items() <= features_of(schema).items()
    }
    return {name: common for name in schemas if schemas[name] not in whole and format_of(name) == "parquet"}


def widen(out: Path, name: str, schema: Any) -> None:
    """Put a copy with this schema in place of a link to a shard's Parquet file."""
    import pyarrow.parquet as pq

    from flakemill.formats.parquet_rows import write_tables

    copy = partial_beside(out / name)
    with _naming(name), pq.ParquetFile(out / name, page_checksum_verification=True) as parquet:  # noqa: SIM117
        with copy.open("xb") as file:
            write_tables(file, schema, parquet.iter_batches(1024, use_threads=False))
    copy.replace(out / name)


def common_shape(files: Mapping[str, Shape]) -> Shape:
    """Of files in JSON Lines, or in CSV."""
    first = next(iter(files))
    if format_of(first) == "jsonl":
        return _joined(files, _common_json)
    for name, shape in files.items():
        if unshared := sorted(shape.keys() ^ files[first].keys()):
            raise _disagreement(name, unshared[0], "only some of them have that column")
    common = reduce(shapes.joined, files.values())
    return {name: "string" if kind == "any" else kind for name, kind in common.items()}


def _common_json(every: Sequence[Shape], name: str, field: str = "") -> Shape:
    """A field may hold anything, but not numbers in some shards and text in others, as 7 and "007" are."""
    every = [shape for shape in every if shape != "null"]
    common = reduce(shapes.joined, every, "null")
    if isinstance(common, dict):
        return {
            key: _common_json([it.get(key, "null") for it in every], name, f"{field}.{key}".removeprefix("."))
            for key in common
        }
    if isinstance(common, list):
        return [_common_json([shape[0] for shape in every], name, field)]
    if common == "any" and all(isinstance(shape, str) and shape != "any" for shape in every):
        kinds = sorted({shapes.ARROW_NAMES[shape] for shape in every})
        raise _disagreement(name, field, f"it holds both {' and '.join(kinds)}")
    # `datasets` reads a file of dates alone as times, and would spell them anew to make text of them.
    return "any" if common == "string" and "date" in every else common

"""A query over a flake's built datasets and their ledgers, which DuckDB reads where they lie."""

import glob
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from flakemill._sequences import listed
from flakemill.errors import FlakemillError, InvalidValueError, MissingFileError, MissingPackageError
from flakemill.formats.compression import compression_of
from flakemill.formats.listing import find_data
from flakemill.formats.names import format_of
from flakemill.formats.tables import ALL
from flakemill.host.builds.result_lookup import current_result
from flakemill.host.inspection import array_datasets
from flakemill.host.inspection.array_datasets import ArrayDataset
from flakemill.host.project import flake
from flakemill.records.accounts import ledger
from flakemill.results import shapes
from flakemill.results.arrow_dataset import as_parquet
from flakemill.results.layout import shard_of
from flakemill.results.result import Result
from flakemill.tokens import TokenArray

try:
    import duckdb
except ImportError:
    raise MissingPackageError("flakemill sql needs DuckDB. Install `flakemill[sql]`.") from None

_LEDGER = "_ledger"
_FILE = "__flakemill_file"
_TYPES = {"bool": "BOOLEAN", "int": "BIGINT", "long": "BIGINT", "float": "DOUBLE", "any": "JSON"}
_DECOMPRESSED = {".jsonl": None, ".gz": "gzip", ".zst": "zstd"}
_NO_TABLE = re.compile(r"Table with name (.*) does not exist")


@contextmanager
def run_query(root: Path, owners: Iterable[str], query: str, toolchain: str | None) -> Iterator[Any]:
    """The query's relation, or None if it gives none. DuckDB's errors, also while it is read, become ours."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        duckdb.connect(config={"temp_directory": scratch, "autoinstall_known_extensions": False}) as database,
    ):
        database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        tables = _table_names(owners)
        words = set(re.findall(r"[\w-]+", query.lower()) + re.findall(r"[\w.-]+", query.lower()))
        named = {name for table, name in tables.items() if table in words}
        problems = _define(database, root, tables, named, toolchain)
        try:
            if re.match(r"\s*show\b|.*\b(information_schema|duckdb_\w+)\b", query, re.IGNORECASE | re.DOTALL):
                _define(database, root, tables, set(tables.values()) - named, toolchain)
            yield database.sql(query)
        except duckdb.Error as error:
            if not (unknown := _NO_TABLE.search(str(error))):
                hint = ' Put a name with a hyphen in double quotes, or write "_" for the hyphen.'
                is_hyphen = isinstance(error, duckdb.ParserException) and '"-"' in str(error)
                raise InvalidValueError(f"{error}{hint * is_hyphen}") from None
            if problem := problems.get(unknown[1].lower()):
                raise problem from None
            problems |= _define(database, root, tables, set(tables.values()) - named, toolchain)
            known = [table for table in tables if table not in problems and re.fullmatch(r"\w+", table)]
            others = f"The tables are {listed(known, 100)}." if known else "No dataset is built."
            raise InvalidValueError(f"There is no table `{unknown[1]}`. {others}") from None


def _table_names(owners: Iterable[str]) -> dict[str, str]:
    """The dataset behind each, in lower case as DuckDB compares them. A dataset's own name comes first."""
    names = [owner.removeprefix("datasets.") for owner in owners if owner.startswith("datasets.")]
    tables: dict[str, str] = {}
    for suffix in "", _LEDGER:
        for spelt in names, [re.sub(r"\W", "_", name) for name in names]:
            for table, name in zip(spelt, names, strict=True):
                tables.setdefault(table.lower() + suffix, name)
    return dict(sorted(tables.items()))


def _define(
    database: Any, root: Path, tables: dict[str, str], names: set[str], toolchain: str | None
) -> dict[str, FlakemillError]:
    """Make the views of these datasets, and return why any has none. That matters only if it is asked for."""
    if not names:
        return {}
    plan = flake.plan(root, [f"datasets.{name}" for name in sorted(names)], toolchain, allow_stale=True)
    problems: dict[str, FlakemillError] = {}
    for name in sorted(names):
        own = [table for table in tables if tables[table] == name]
        ledgers = [table for table in own if len(table) > len(name)]
        for views, select in (
            (ledgers, _ledger_select),
            ([it for it in own if it not in ledgers], dataset_select),
        ):
            try:
                text = select(database, current_result(root, plan, f"datasets.{name}"))
                for view in views:
                    database.execute(f"CREATE VIEW {_name(view)} AS {text}")
            except FlakemillError as error:
                problems |= dict.fromkeys(views, error)
            except duckdb.Error as error:
                problems |= dict.fromkeys(views, InvalidValueError(f"{name} cannot be read: {error}"))
    return problems


def _name(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))


def _literal(value: object) -> str:
    return str(duckdb.ConstantExpression(value))


def _paths(paths: Iterable[Path]) -> str:
    return f"[{', '.join(_literal(glob.escape(str(path))) for path in paths)}]"


def _registered(database: Any, table: Any) -> str:
    database.register(name := f"__flakemill_{id(table)}", table)
    return name


def _ledger_select(database: Any, result: Result) -> str:
    if result.manifest and result.manifest.ledger:
        source = f"read_parquet({_paths([result.path / ledger.NAME])}, hive_partitioning = false)"
    else:
        source = _registered(database, ledger.schema().empty_table())
    return f"SELECT * EXCLUDE (pass, options, other_options) FROM {source}"


def dataset_select(database: Any, result: Result) -> str:
    """Its records, or else its token files or pickled datasets, in order and with `split` and `shard`."""
    has_arrays = result.token_tables or result.pickle_tables
    is_notes = all(format_of(name) in ("json", "text") for table in result.tables for name in table.files)
    parts = list(_array_parts(database, result) if has_arrays and is_notes else _record_parts(result))
    if not parts:
        raise MissingFileError(f"{result.path} holds no records, token files or pickled datasets.")
    columns = [database.sql(f"FROM {source}").columns for source, _ in parts]
    own = {name.lower() for each in columns for name in each}
    is_divided = any(added["split"] != _literal(None) for _, added in parts)
    selects = []
    for (source, added), present in zip(parts, columns, strict=True):
        added |= {} if is_divided else {"split": _literal("train")}
        terms = [f"* EXCLUDE ({_FILE})" if _FILE in present else "*"]
        for name, value in added.items():
            if name in ("split", "shard", "config"):
                terms.append(f"{value}::VARCHAR AS {'result_' * (name in own)}{name}")
            elif name not in present:
                terms.append(f"{value} AS {_name(name)}")
        selects.append(f"SELECT {', '.join(terms)} FROM {source}")
    return " UNION ALL BY NAME ".join(selects)


def _record_parts(result: Result) -> Iterator[tuple[str, dict[str, str]]]:
    """Each run of alike files as something to select from, with the columns to add to it."""
    files = find_data(result, split=ALL, config=ALL)
    runs: list[tuple[Any, Path, Any]] = []
    for file in files:
        survey = _survey(file.path)
        path = file.path if survey else as_parquet(file.path)
        # The name of a converted file tells no shard.
        shard = None if path == file.path else shard_of(file.path.relative_to(file.root).as_posix()) or ""
        if survey.shape if survey else _has_columns(path):
            runs.append(((file.split, file.config, file.partition, bool(survey), shard), path, survey))
    shard_start = len(f"{Path(result)}/") + 1
    for (split, config, partition, is_json, shard), group in groupby(runs, lambda run: run[0]):
        _, paths, surveys = zip(*group, strict=True)
        options = f"{_paths(paths)}, filename = '{_FILE}', hive_partitioning = false"
        if is_json:
            shape: shapes.Shape = {}
            for survey in surveys:
                shape = shapes.joined(shape, survey.shape)
            types = ", ".join(f"{_literal(name)}: {_literal(_type(it))}" for name, it in shape.items())
            longest = max(1 << 24, *(survey.block for survey in surveys))
            source = (
                f"read_json({options}, format = 'nd', columns = {{{types}}}, maximum_object_size = {longest})"
            )
        else:
            source = f"read_parquet({options}, union_by_name = true)"
        from_name = f"nullif(regexp_extract({_FILE}[{shard_start}:], '^shards/([^/]+)/', 1), '')"
        added = {name: _literal(value) for name, value in partition.items()}
        added |= {"split": _literal(split), "shard": from_name if shard is None else _literal(shard or None)}
        yield source, added | ({"config": _literal(config)} if config else {})


def _has_columns(path: Path) -> bool:
    return bool(pq.read_schema(path).names)


def _survey(path: Path) -> shapes.Survey | None:
    """Of JSON Lines that DuckDB can read. Left to itself, it would guess types from a sample."""
    is_direct = path.suffix in _DECOMPRESSED and _DECOMPRESSED[path.suffix] == compression_of(path)
    return shapes.survey_json_lines(path) if format_of(path) == "jsonl" and is_direct else None


def _type(shape: shapes.Shape) -> str:
    if isinstance(shape, list):
        return f"{_type(shape[0])}[]"
    if isinstance(shape, dict):
        fields = ", ".join(f"{_name(name)} {_type(inner)}" for name, inner in shape.items())
        return f"STRUCT({fields})" if fields else "JSON"
    return _TYPES.get(shape, "VARCHAR")


def _array_parts(database: Any, result: Result) -> Iterator[tuple[str, dict[str, str]]]:
    datasets = [it for opened in array_datasets.open_pickles(result) for it in opened.datasets]
    for table in result.token_tables:
        for name in table.files:
            columns = array_datasets.columns_of(TokenArray.open(Path(result, name)))
            datasets.append(ArrayDataset(name, table.split, columns))
    for origin, split, columns in datasets:
        table = pa.Table.from_batches(array_datasets.batches_of(columns, shared=True))
        yield _registered(database, table), {"split": _literal(split), "shard": _literal(shard_of(origin))}

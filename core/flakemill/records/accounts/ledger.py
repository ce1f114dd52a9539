"""The ledger: the origin of each record that a step dropped, and why. See docs/reference/formats.md.

It is one Parquet file. Its rows are sorted, so its bytes do not depend on the order in which processes ran.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flakemill.errors import FormatError
from flakemill.formats.origins import Origin

NAME = ".flakemill.ledger"
VERSION = 1

_VERSION_KEY = b"flakemill.ledger"
_ROW_GROUP = 1 << 17


class Drop(NamedTuple):
    operation: str
    reason: str
    origin: Origin
    value: float | str | None  # what the operation found, such as a measure or a language
    other: Origin | None  # the record that was kept, or the one that it matched
    shard: str | None  # of a gathered result


def read_ledger(folder: Path, reason: str | None = None) -> Iterator[Drop]:
    """What the step that made `folder` dropped, by shard, operation, file and position."""
    for table in tables_of(folder):
        if reason is not None:
            import pyarrow.compute as pc

            from flakemill.formats.arrow_types.buffers import plain_array

            # Given Python's own text, Arrow would import pandas.
            table = table.filter(pc.equal(table["reason"], plain_array([reason], str)[0]))
        yield from drops_in(table)


def drops_in(table: Any) -> Iterator[Drop]:
    for it in table.to_pylist():
        other = Origin(*(it[f"other_{name}"] for name in Origin._fields))
        yield Drop(
            it["operation"],
            it["reason"],
            Origin(*(it[name] for name in Origin._fields)),
            it["note"] if it["value"] is None else _as_written(it["value"]),
            other if other.position else None,
            it["shard"],
        )


def _as_written(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.6g}")


def tables_of(folder: Path) -> Iterator[Any]:
    """The ledger in record batches. A step that dropped nothing has no ledger."""
    path = folder / NAME
    if not path.exists():
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            version = (file.metadata.metadata or {}).get(_VERSION_KEY, b"")
            if version.isdigit() and int(version) > VERSION:
                raise FormatError(f"{path} has format version {int(version)}. Upgrade flakemill to read it.")
            if not version or file.schema_arrow != schema():
                raise FormatError(f"{path} is not a ledger. Build or copy the result again.")
            yield from file.iter_batches(8192, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise FormatError(f"{path} is damaged ({error}). Build or copy the result again.") from None


def schema() -> Any:
    import pyarrow as pa

    origin = {"file": pa.string(), "position": pa.int64(), "id": pa.string(), "options": pa.string()}
    fields = dict.fromkeys(["shard", "operation", "reason"], pa.string()) | origin
    fields |= {"value": pa.float32(), "note": pa.string()}
    fields |= {f"other_{name}": kind for name, kind in origin.items()}
    return pa.schema(fields | {"pass": pa.int32()})


def write_ledger(folder: Path, tables: Iterable[Any]) -> int:
    """Write record batches of `schema()`, and return the number of rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    packed = dict.fromkeys(["position", "other_position"], "DELTA_BINARY_PACKED")
    packed |= dict.fromkeys(["id", "other_id"], "DELTA_BYTE_ARRAY") | {"value": "BYTE_STREAM_SPLIT"}
    with pq.ParquetWriter(
        folder / NAME,
        schema(),
        compression="zstd",
        use_dictionary=[name for name in schema().names if name not in packed],
        column_encoding=packed,
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,
    ) as writer:
        writer.add_key_value_metadata({_VERSION_KEY: str(VERSION)})
        waiting, count = pa.Table.from_batches([], schema()), 0
        for table in tables:
            count += table.num_rows
            waiting = pa.concat_tables([waiting, pa.Table.from_batches([table])])
            if waiting.num_rows >= _ROW_GROUP:
                writer.write_table(waiting.combine_chunks())
                waiting = pa.Table.from_batches([], schema())
        if waiting.num_rows:
            writer.write_table(waiting.combine_chunks())
    return count


def gathered(shards: Mapping[str, tuple[Path, list[int]]]) -> Iterator[Any]:
    """The drops in each shard's folder, of the passes with these numbers."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from flakemill.formats.arrow_types.buffers import plain_array

    for shard, (folder, passes) in shards.items():
        name = plain_array([shard], str)[0]
        for table in tables_of(folder):
            table = table.filter(pc.is_in(table["pass"], plain_array(passes, int).cast(pa.int32())))
            own = {"shard": pa.repeat(name, len(table)), "pass": pa.nulls(len(table), pa.int32())}
            yield pa.record_batch(
                [own.get(column, table[column]) for column in table.schema.names], schema=schema()
            )

"""One file's records in batches, with verdicts on those that cannot be read."""

from dataclasses import replace

from flakemill.formats.arrow_types.to_python import python_values
from flakemill.formats.batch import BATCH_BYTES, BATCH_ROWS, Batch
from flakemill.formats.columnar import read_tables, unreadable_rows
from flakemill.formats.names import Options, Record, Selection
from flakemill.formats.origins import unpack
from flakemill.formats.partitions import DataFile
from flakemill.formats.readers import Reader
from flakemill.formats.values import gather
from flakemill.records.stream import Judging
from flakemill.records.verdicts import Verdicts


def table_batches(file: DataFile, options: Options, selection: Selection, base: int, skips: bool) -> Judging:
    """Of a Parquet or Arrow file. `base` makes packed origins of positions."""
    for rows, table in read_tables(file.path, options, selection, file.partition, file.schema):
        verdicts = Verdicts(Batch(range(base + rows.start, base + rows.stop, rows.step), table))
        for row in unreadable_rows(list(map(python_values, table.columns))) if skips else ():
            verdicts.drop(row, "bad value")
        yield verdicts


def record_batches(
    reader: Reader, file: DataFile, options: Options, selection: Selection, base: int, skips: bool
) -> Judging:
    """Of a file in any other format."""
    origins: list[int] = []
    records: list[Record | str] = []

    def skip(reason: str, position: int) -> None:
        origins.append(base + position)
        records.append(reason)

    def judged() -> Verdicts:
        verdicts = Verdicts(Batch(origins.copy(), records.copy()))
        for row, record in enumerate(records if file.partition or str in map(type, records) else ()):
            if isinstance(record, str):
                verdicts.drop(row, record)
            elif file.partition:
                verdicts.set(row, file.partition | record)
        origins.clear()
        records.clear()
        return verdicts

    items = reader(file.path, replace(options, skipped=skip if skips else None), selection)
    try:
        while gather(items, base, origins, records, BATCH_ROWS, BATCH_BYTES):
            yield judged()
    except Exception:
        yield judged()  # the records before a bad one still go on
        raise
    yield judged()


def add_ids(verdicts: Verdicts, name: str) -> Verdicts:
    """Give each record that has no `id` the file's name and its position there."""
    from flakemill.formats.arrow_types.buffers import plain_array

    batch = verdicts.batch
    ids = [f"{name}:{unpack(origin)[1]}" for origin in batch.origins]
    if batch.schema is not None and "id" not in batch.schema.names:
        verdicts.batch = Batch(batch.origins, batch.table().append_column("id", plain_array(ids, str)))
    elif batch.schema is None or batch.table()["id"].null_count:
        for row, record in enumerate(batch.records()):
            if row not in verdicts.drops and record.get("id") is None:
                verdicts.set(row, {"id": ids[row]})
    return verdicts

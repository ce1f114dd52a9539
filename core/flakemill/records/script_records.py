"""Records on their way to a script's own code and back, and whatever else a script passes as records."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from flakemill.errors import FlakemillError, InvalidTypeError
from flakemill.formats.arrow_types.field_names import records_of
from flakemill.formats.arrow_types.to_python import in_chunks
from flakemill.formats.batch import BATCH_BYTES, BATCH_ROWS, Batch
from flakemill.formats.origins import describe
from flakemill.formats.values import size_of, snapshot
from flakemill.records.accounts.counts import keeps_ledger
from flakemill.records.driver import Passage

_LEAST_BATCH = 256


class _HandedOut:
    """The origins of the dicts that a script has been given, so that it can pass them on at any time.

    A dict cannot be referred to weakly. So each is held here, until a sweep finds that nothing else holds it.
    """

    def __init__(self) -> None:
        self.origins: dict[int, tuple[object, int]] = {}  # by the dict's id
        self._until_sweep = 0

    def last_origin(self) -> int:
        """That of the dict that was handed out last, or 0."""
        with suppress(StopIteration, RuntimeError):  # another thread may be handing out too
            return next(reversed(self.origins.values()))[1]
        return 0

    def sweep(self, rows: int) -> None:
        """After each batch. Sweeps get rarer as the script holds more, which keeps their cost down."""
        if not keeps_ledger():  # an origin is then only for messages
            self.origins.clear()
        self._until_sweep -= max(rows, _LEAST_BATCH)
        if self._until_sweep <= 0:
            # Two references are the entry's and the argument's.
            for key in [key for key, it in self.origins.copy().items() if sys.getrefcount(it[0]) <= 2]:
                self.origins.pop(key, None)
            self._until_sweep = len(self.origins)


_handed_out = _HandedOut()


def hand_out(passages: Iterator[Passage]) -> Iterator[Any]:
    """The records, for a script."""
    known = _handed_out.origins
    for batch, rows in passages:
        records, origins = batch.records(), batch.origins
        for row in rows:
            value = records[row]
            if type(record := value) is dict or type(record := _record_in(value)) is dict:
                known[id(record)] = record, origins[row]
            yield value
        _handed_out.sweep(len(batch))


def _record_in(value: Any) -> Any:
    """`split` yields pairs of a name and a record."""
    return value[1] if type(value) is tuple and len(value) == 2 else value


def passages_of(records: Any) -> Iterator[Passage]:
    """From anything but a stream."""
    if is_arrow(records, "Table", "RecordBatch", "RecordBatchReader"):
        tables: Any = [records] if is_arrow(records, "RecordBatch") else records
        for start, table in in_chunks(tables.to_batches() if is_arrow(records, "Table") else tables):
            yield Batch(range(start + 1, start + len(table) + 1), table), iter(range(len(table)))
    else:
        yield from gathered(_with_origins(records), may_change=not isinstance(records, list | tuple))


def _with_origins(records: Any) -> Iterator[tuple[Any, int]]:
    known, schema, before = _handed_out.origins, schema_of(records), _handed_out.last_origin()
    try:
        for position, value in enumerate(records, 1):
            if schema is not None and list(value) == schema.names:
                (value,) = records_of(schema, [[item] for item in value.values()], 1)
            entry = known.get(id(value if type(value) is dict else _record_in(value)))
            yield value, position if entry is None else entry[1]
    except Exception as error:
        # A generator may read ahead, so this says less than what is said of a function's record.
        is_explained = isinstance(error, FlakemillError) or hasattr(error, "__notes__")
        if not is_explained and (last := _handed_out.last_origin()) and last != before:
            error.add_note(f"The last record that the script took was at {describe(last)}")
        raise


def gathered(items: Iterator[tuple[Any, int]], may_change: bool) -> Iterator[Passage]:
    """Records with their origins, in batches that grow as their rows are taken, so none is read ahead.

    If the records `may_change` when the next one is asked for, as a generator's may, the batch keeps copies.
    """
    has_more = True

    def rows(records: list[Any], origins: list[int]) -> Iterator[int]:
        nonlocal has_more
        size = 0
        for row, (record, origin) in enumerate(items):
            size += size_of(record)  # which refuses a record that holds itself
            records.append(record)
            origins.append(origin)
            yield row
            if may_change:
                records[row] = snapshot(records[row])
            if size >= BATCH_BYTES or row + 1 >= BATCH_ROWS:
                return
        has_more = False

    while has_more:
        records: list[Any] = []
        origins: list[int] = []
        yield Batch(origins, records), rows(records, origins)


def schema_of(records: Any) -> Any:
    """The Arrow schema of a table or a `datasets.Dataset`, and otherwise None."""
    if is_arrow(records, "Table", "RecordBatch", "RecordBatchReader"):
        return records.schema
    dataset: Any = getattr(sys.modules.get("datasets"), "Dataset", ())
    return records.features.arrow_schema if isinstance(records, dataset) else None


def is_arrow(records: object, *classes: str) -> bool:
    arrow = sys.modules.get("pyarrow")  # a library that is not loaded cannot have made the object
    return any(isinstance(records, getattr(arrow, name, ())) for name in classes)


def check_records(records: object, name: str) -> None:
    """Refuse things that can be iterated, but would give characters or keys."""
    if isinstance(records, str | bytes | os.PathLike):
        advice = " To read a file, pass read_records(path)."
    elif isinstance(records, Mapping):
        advice = ' Put a single record in a list; of a DatasetDict, choose a split, as in data["train"].'
    elif isinstance(records, Iterable) or hasattr(records, "__getitem__"):
        is_table = hasattr(records, "to_records") or hasattr(records, "to_pylist")
        if not is_table or is_arrow(records, "Table", "RecordBatch"):
            return
        advice = ' Convert a table with .to_dict("records") or .to_pylist().'
    else:
        advice = ""
    raise InvalidTypeError(f"{name} must be an iterable of records, not {type(records).__name__}.{advice}")

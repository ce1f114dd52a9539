"""The iterator that the public functions return, and the rows behind any records."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Generic, TypeVar

from flakemill.errors import InvalidTypeError
from flakemill.formats.arrow_types.to_python import in_chunks
from flakemill.formats.names import warn
from flakemill.records.counts import Entry, Tally
from flakemill.records.loops import Rows, latest, script_rows
from flakemill.records.rows import Chunk, Row, Source
from flakemill.records.spans import InSpans, Span, Spans

T = TypeVar("T")
Record = dict[str, Any]


class Stream(Generic[T]):
    """An iterator whose `counts` say what it has taken in, passed on and dropped so far.

    `run(tally, *inputs)` is a generator of rows, which it gets from `rows_of(input)`.
    `in_spans(tally, *inputs)` does the same work on the spans of the first input, if the operation can.
    """

    def __init__(
        self, run: Callable[..., Rows], tally: Tally, *inputs: Iterable[Any], in_spans: InSpans | None = None
    ) -> None:
        self._run, self._tally, self._inputs, self._in_spans = run, tally, inputs, in_spans
        self._generator = run(tally, *inputs)
        self._ended: list[bool] = []
        self._rows = chain(self._generator, _noting_end(self._ended))
        self._given = 0  # the records that the script has taken
        self._starts: tuple[int, ...] = ()  # how many it had taken when its first loops began

    def __iter__(self) -> "Stream[T]":
        # A loop over `islice(stream, n)` comes back once after the end, and means no harm.
        if self._ended and len(self._starts) < 2:
            self._warn_if_spent()
        elif len(self._starts) < 2 and self._given not in self._starts:
            self._starts += (self._given,)
        return self

    def __next__(self) -> T:
        row = latest.row = next(self._rows, None)
        if row is None:
            raise StopIteration
        self._given += 1
        value: T = row.value()
        return value

    def __repr__(self) -> str:
        return f"<iterator of records: {self.counts}>"

    @property
    def counts(self) -> Entry:
        return self._tally.entry()

    def close(self) -> None:
        """Stop early, and close any file that is being read."""
        self._generator.close()
        self._in_spans = None
        for source in self._inputs:
            if isinstance(source, Stream):
                source.close()

    def _warn_if_spent(self) -> None:
        if is_spent(self):
            warn(
                f"The records of {self.counts['operation']}() were read to their end already, so this time "
                "there are none. Make the calls again, from read_records on, or keep the records in a list."
            )

    def _as_rows(self) -> Iterator[Row]:
        def check() -> Iterator[Row]:
            self._warn_if_spent()
            yield from ()

        return chain(check(), self._generator, _noting_end(self._ended))

    def _as_spans(self) -> Spans:
        assert self._in_spans is not None
        self._generator.close()
        self._ended.append(True)
        return self._in_spans(self._tally, *self._inputs)


class NamedStream(Stream[Any]):
    """A stream of `(name, record)`, whose rows hold `(name, row)`."""

    def __next__(self) -> tuple[str, Any]:
        name, row = super().__next__()
        latest.row = row
        return name, row.value()

    def _as_rows(self) -> Iterator[Row]:
        for pair in super()._as_rows():
            name, row = pair.made
            pair.made, pair.borrowed = (name, row.value()), row.borrowed
            yield pair


def _noting_end(ended: list[bool]) -> Iterator[Row]:
    ended.append(True)
    yield from ()


def is_spent(records: object) -> bool:
    return isinstance(records, Stream) and bool(records._ended and records.counts["out"])


def rows_of(records: Any) -> Iterator[Row]:
    """The rows of a stream, an Arrow table or any iterable."""
    if isinstance(records, Stream):
        return records._as_rows()
    if has_spans(records):
        return chain.from_iterable(span.rows() for span in spans_of(records))
    return script_rows(records, Source(schema=schema_of(records)))


def has_spans(records: Any) -> bool:
    """Whether all of the records can come as spans."""
    if not isinstance(records, Stream):
        return _is_arrow(records, "Table", "RecordBatch", "RecordBatchReader")
    is_untouched = not records._ended and not records.counts["in"]
    return is_untouched and records._in_spans is not None and all(map(has_spans, records._inputs[:1]))


def spans_of(records: Any) -> Spans:
    """For a consumer that takes all records, where `has_spans` allows it. No span is empty."""
    if isinstance(records, Stream):
        return (span for span in records._as_spans() if span.indices)
    source = Source(schema=records.schema)
    if _is_arrow(records, "Table"):
        records = records.to_batches()
    return (
        Span.whole(source, Chunk(table), range(start + 1, start + table.num_rows + 1))
        for start, table in in_chunks([records] if _is_arrow(records, "RecordBatch") else records)
    )


def schema_of(records: Any) -> Any:
    """The Arrow schema of the first table behind `records`, or None. A file's is known once it is read."""
    if isinstance(records, Stream):
        return schema_of(records._inputs[0]) if records._inputs else records._tally.schema
    if _is_arrow(records, "Table", "RecordBatch", "RecordBatchReader"):
        return records.schema
    dataset: Any = getattr(sys.modules.get("datasets"), "Dataset", ())
    return records.features.arrow_schema if isinstance(records, dataset) else None


def _is_arrow(records: object, *classes: str) -> bool:
    arrow = sys.modules.get("pyarrow")  # a library that is not loaded cannot have made the object
    return any(isinstance(records, getattr(arrow, name, ())) for name in classes)


def can_restart(records: Iterable[Any]) -> bool:
    if isinstance(records, Stream):
        return not records.counts["in"] and all(map(can_restart, records._inputs))
    return not isinstance(records, Iterator) and not _is_arrow(records, "RecordBatchReader")


def restart(records: Iterable[T]) -> Iterable[T]:
    """The same records from their start. The first pass has counted them, so this one does not."""
    if isinstance(records, Stream):
        return type(records)(records._run, Tally("", shared=False), *map(restart, records._inputs))
    return records


def check_records(records: object, name: str) -> None:
    """Refuse things that can be iterated, but would give characters or keys."""
    if isinstance(records, str | bytes | os.PathLike):
        advice = " To read a file, pass read_records(path)."
    elif isinstance(records, Mapping):
        advice = ' Put a single record in a list; of a DatasetDict, choose a split, as in data["train"].'
    elif isinstance(records, Iterable) or hasattr(records, "__getitem__"):
        is_table = hasattr(records, "to_records") or hasattr(records, "to_pylist")
        if not is_table or _is_arrow(records, "Table", "RecordBatch"):
            return
        advice = ' Convert a table with .to_dict("records") or .to_pylist().'
    else:
        advice = ""
    raise InvalidTypeError(f"{name} must be an iterable of records, not {type(records).__name__}.{advice}")


def non_record_error(record: Any, number: int, path: object) -> InvalidTypeError:
    """For what cannot be written, as it is no mapping with strings for keys."""
    if not isinstance(record, Mapping):
        advice = " split yields (name, record) pairs." if isinstance(record, tuple) else ""
        return InvalidTypeError(f"{path}: record {number} is {type(record).__name__}, not a dict.{advice}")
    name = next(name for name in record if not isinstance(name, str))
    return InvalidTypeError(f"{path}: record {number} has the field {name!r}; names must be strings.")

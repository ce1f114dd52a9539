"""A `pyarrow.compute` expression as the predicate of `keep`."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import acero

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.casting import Misfit
from flakemill.records.batching import Batch, batches, first_non_record
from flakemill.records.columns import rows_of_chunk, table_of
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows, joined, judged
from flakemill.records.rows import Row
from flakemill.records.spans import Spans
from flakemill.records.stream import Stream, rows_of, spans_of

T = TypeVar("T")


class _Mentioned:
    """The names that an expression may use. Arrow does not list them, but it prints them."""

    def __init__(self, expression: Any) -> None:
        self._text = str(expression)

    def __contains__(self, name: object) -> bool:
        is_numbered = "FieldPath(" in self._text
        return is_numbered or re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", self._text) is not None


def kept_by(expression: Any, records: Iterable[T], tally: Tally, reason: str) -> Stream[T]:
    """The records of which the expression is true, and not false or null."""
    wanted = _Mentioned(expression)

    def run(tally: Tally, records: Iterable[T]) -> Rows:
        judge, meters = _judge(expression), (tally.meter(), tally.meter("dropped", reason))
        return joined(
            judged(rows, judge(_table(rows, wanted), rows[0]), *meters) for rows in batches(rows_of(records))
        )

    def in_spans(tally: Tally, records: Iterable[T]) -> Spans:
        judge, meters = _judge(expression), (tally.meter(), tally.meter("dropped", reason))
        for span in spans_of(records):
            flags = judge(rows_of_chunk(span.chunk, span.indices, wanted), span.row(span.indices[0]))
            yield span.narrowed(judged(span.visit(), flags, *meters))

    return Stream(run, tally, records, in_spans=in_spans)


def _table(rows: list[Row], wanted: _Mentioned) -> Any:
    if (place := first_non_record(rows)) >= 0:
        kind = type(rows[place].value()).__name__
        raise InvalidTypeError(f"{rows[place].place()} is {kind}, and an expression needs a dict of fields.")
    try:
        return table_of(Batch(rows), wanted)
    except Misfit as misfit:
        raise InvalidTypeError(
            f"{rows[0].place()} and on: an expression cannot use the field {misfit.path!r}, as "
            f"{misfit.problem}. Make the predicate a function."
        ) from None


def _judge(expression: Any) -> Callable[[Any, Row], bytes]:
    """A function from an Arrow batch and its first row to a byte for each row."""
    known: dict[str, Any] = {}  # types from earlier batches, for a field that this one lacks

    def judge(table: Any, first: Row) -> bytes:
        known.update({field.name: field.type for field in table.schema if field.type != pa.null()})
        for name, kind in known.items():
            if name not in table.schema.names:
                table = table.append_column(name, pa.nulls(len(table), kind))
            elif table.schema.field(name).type == pa.null():
                table = table.set_column(table.schema.names.index(name), name, pa.nulls(len(table), kind))
        return _evaluate(expression, table, first)

    return judge


def _evaluate(expression: Any, table: Any, first: Row) -> bytes:
    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(pa.Table.from_batches([table])))
    plan = acero.Declaration("project", acero.ProjectNodeOptions([expression]), [source])
    try:
        result = plan.to_table(use_threads=False).column(0).combine_chunks()
    except pa.ArrowException as error:
        raise InvalidValueError(
            f"{first.place()} and on: the expression {expression} cannot be applied "
            f"({str(error).splitlines()[0]}). The record has {list(first.names())}."
        ) from None
    if result.type not in (pa.bool_(), pa.null()):
        raise InvalidTypeError(f"The expression {expression} must be true or false, not {result.type}.")
    flags = result.cast(pa.uint8()).fill_null(0)
    return bytes(flags.buffers()[1].slice(flags.offset, len(flags)))

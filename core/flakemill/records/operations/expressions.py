"""A `pyarrow.compute` expression as the predicate of `keep`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import acero

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.arrow_types.casting import Misfit
from flakemill.records.batching import Batch, first_non_record
from flakemill.records.columns import table_of
from flakemill.records.rows import Row


class _Mentioned:
    """The names that an expression may use. Arrow does not list them, but it prints them."""

    def __init__(self, expression: Any) -> None:
        self._text = str(expression)

    def __contains__(self, name: object) -> bool:
        is_numbered = "FieldPath(" in self._text
        return is_numbered or re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", self._text) is not None


def verdicts(batches: Iterable[list[Row]], expression: Any) -> Iterator[tuple[list[Row], bytes]]:
    """Each batch with a byte for each row: 1 where the expression is true, 0 where it is false or null."""
    wanted = _Mentioned(expression)
    known: dict[str, Any] = {}  # types from earlier batches, for a field that this one lacks
    for rows in batches:
        if (place := first_non_record(rows)) >= 0:
            kind = type(rows[place].value()).__name__
            raise InvalidTypeError(
                f"{rows[place].place()} is {kind}, and an expression needs a dict of fields."
            )
        try:
            table = table_of(Batch(rows), wanted)
        except Misfit as misfit:
            raise InvalidTypeError(
                f"{rows[0].place()} and on: an expression cannot use the field {misfit.path!r}, as "
                f"{misfit.problem}. Make the predicate a function."
            ) from None
        known |= {field.name: field.type for field in table.schema if field.type != pa.null()}
        for name, kind in known.items():
            if name not in table.schema.names:
                table = table.append_column(name, pa.nulls(len(rows), kind))
            elif table.schema.field(name).type == pa.null():
                table = table.set_column(table.schema.names.index(name), name, pa.nulls(len(rows), kind))
        yield rows, _evaluate(expression, table, rows[0])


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

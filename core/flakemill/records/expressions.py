"""A `pyarrow.compute` expression as the predicate of `keep`."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, islice, product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.casting import TypeConflictError, common_fields
from flakemill.formats.arrow_types.schemas import conform_table
from flakemill.formats.batch import Batch
from flakemill.records.stream import Judging, batches_of
from flakemill.records.verdicts import Verdicts

# A field with no values has no type, and most of Arrow's functions want one. Any that fits gives the same.
_STAND_INS = (pa.string(), pa.float64(), pa.list_(pa.string()), pa.timestamp("us"), pa.bool_())
_MOST_TRIES = 700
_NO_MATCH = re.compile(
    r"No match for (?:FieldRef\.(Nested)\()?FieldRef\.Name\((.*?)\)(?(1)\)) in ", re.DOTALL
)
_Path = tuple[str, ...]


class _Mentioned:
    """The names that an expression may use. Arrow does not list them, but it prints them."""

    def __init__(self, expression: Any) -> None:
        self._text = str(expression)

    def __contains__(self, name: object) -> bool:
        is_numbered = "FieldPath(" in self._text
        return is_numbered or re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", self._text) is not None


def kept_by(expression: Any, reason: str, records: Iterable[Any]) -> Judging:
    """Drops the records of which the expression is false or null. A field that a record lacks is null."""
    wanted, example = _Mentioned(expression), None
    never_seen: set[_Path] = set()
    for batch in batches_of(records):
        try:
            result, missing = _evaluate(expression, _table(batch, wanted))
        except (pa.ArrowException, TypeConflictError) as error:
            raise InvalidValueError(
                f"{batch.place(0)} and on: the expression {expression} cannot be applied "
                f"({str(error).splitlines()[0]})."
            ) from None
        if result.type not in (pa.bool_(), pa.null()):
            raise InvalidTypeError(f"The expression {expression} must be true or false, not {result.type}.")
        never_seen = missing if example is None else never_seen & missing
        example = example or batch.take([0])
        verdicts = Verdicts(batch)
        for row in pc.indices_nonzero(pc.invert(result.cast(pa.bool_()).fill_null(False))).to_pylist():
            verdicts.drop(row, reason)
        yield verdicts
    if never_seen and example:
        names = list(example.records()[0]) if example.schema is None else example.schema.names
        raise InvalidValueError(
            f"The expression {expression} uses the field {'.'.join(min(never_seen))!r}, which no record has. "
            f"The first record has {names}."
        )


def _table(batch: Batch, wanted: _Mentioned) -> Any:
    if (row := batch.first_non_record()) is not None:
        kind = type(batch.records()[row]).__name__
        raise InvalidTypeError(f"{batch.place(row)} is {kind}, and an expression needs a dict of fields.")
    try:
        return batch.table(wanted)
    except TypeConflictError as conflict:
        raise InvalidTypeError(
            f"{batch.place(0)} and on: an expression cannot use the field {conflict.path!r}, as "
            f"{conflict.problem}. Make the predicate a function."
        ) from None


def _evaluate(expression: Any, table: Any) -> tuple[Any, set[_Path]]:
    """The expression's values, and the fields that it uses and the table lacks."""
    missing: set[_Path] = set()
    while True:
        try:
            return _with_any_types(expression, table), missing
        except pa.ArrowInvalid as error:
            found = _NO_MATCH.match(str(error))
            path = tuple(found[2].split(") FieldRef.Name(")) if found else ()
            if not path or path in missing:
                raise
        missing.add(path)
        null = reduce(lambda inner, name: pa.struct({name: inner}), reversed(path), pa.null())
        table = conform_table(table, pa.schema(common_fields(table.schema, null)))


def _with_any_types(expression: Any, table: Any) -> Any:
    failures = []
    for schema in chain([table.schema], islice(_typed_schemas(table.schema), _MOST_TRIES)):
        source = acero.TableSourceNodeOptions(pa.Table.from_batches([conform_table(table, schema)]))
        steps = [("table_source", source), ("project", acero.ProjectNodeOptions([expression]))]
        plan = acero.Declaration.from_sequence([acero.Declaration(*step) for step in steps])
        try:
            return plan.to_table(use_threads=False).column(0).combine_chunks()
        except pa.ArrowException as error:
            if _NO_MATCH.match(str(error)):
                raise
            failures.append(error)
    raise failures[0]


def _typed_schemas(schema: Any) -> Iterator[Any]:
    """The schema with each choice of stand-ins for its null fields."""

    def choices(kind: Any) -> Iterable[Any]:
        if not pa.types.is_struct(kind):
            return _STAND_INS if kind == pa.null() else [kind]
        inner = product(*(islice(choices(field.type), _MOST_TRIES) for field in kind))
        return (pa.struct(zip([field.name for field in kind], kinds, strict=True)) for kinds in inner)

    return map(pa.schema, choices(pa.struct(schema)))

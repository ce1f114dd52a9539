"""The one thing that moves through a stream."""

import copy
from collections.abc import Container, Sequence
from operator import itemgetter
from typing import Any

from flakemill.errors import FormatError, InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.field_names import records_of
from flakemill.formats.arrow_types.to_python import Unreadable, is_nested, python_values, take
from flakemill.formats.origins import describe, id_text, unpack
from flakemill.formats.values import first_non_record, holds_same

# Where a batch of Python's values ends.
BATCH_ROWS = 1024
BATCH_BYTES = 1 << 22


class Batch:
    """Some records in order, each with its packed origin. A row is a record's place in the batch.

    `content` is an Arrow record batch or a list, as a rule of dicts. Arrow's values become Python's only when
    they are asked for, and from then on the dicts count, since a script may change them.
    """

    def __init__(self, origins: Sequence[int], content: Any) -> None:
        self._origins = origins
        self._records: list[Any] | None = content if isinstance(content, list) else None
        self._table: Any = None if isinstance(content, list) else content
        # So that a chain of filters copies no column, `take` only notes which rows of the table are left.
        self._left: Sequence[int] | None = None
        self._converted: dict[str, list[Any]] = {}  # the table's columns that have become Python's

    def __len__(self) -> int:
        return len(self._origins if self._left is None else self._left)

    @property
    def origins(self) -> Sequence[int]:
        return self._origins if self._left is None else _picked(self._origins, self._left)

    @property
    def schema(self) -> Any:
        """The Arrow schema that the records came with, or None."""
        return None if self._table is None else self._table.schema

    def origin(self, row: int) -> int:
        return self._origins[row if self._left is None else self._left[row]]

    def place(self, row: int) -> str:
        """The record's file and line, for a message."""
        return describe(self.origin(row))

    def id(self, row: int) -> str | None:
        """The record's `id` field, unless its file is sure to tell which record it is."""
        if unpack(self.origin(row))[0].in_store:
            return None
        if self._records is not None:
            record = self._records[row]
            return id_text(record.get("id")) if isinstance(record, dict) else None
        if "id" not in self._table.schema.names:
            return None
        return id_text(self._python_column("id")[row if self._left is None else self._left[row]])

    def take(self, rows: Sequence[int]) -> "Batch":
        """The batch with only these rows, which rise."""
        if len(rows) == len(self):
            return self
        taken = copy.copy(self)
        taken._left = rows if self._left is None else _picked(self._left, rows)
        if self._records is not None:
            taken._records = _picked(self._records, rows)
        return taken

    def records(self) -> list[Any]:
        """The batch's own list, so what is put there goes on in the stream. Arrow's rows become dicts."""
        if self._records is None:
            if self._left is not None:
                self._origins, self._table = self.origins, self._arrow_rows(self._table)
                self._left, self._converted = None, {}
            columns = [self.values(name) for name in self._table.schema.names]
            self._records = records_of(self._table.schema, columns, len(self))
        return self._records

    def value(self, row: int, name: str) -> Any:
        """One record's field. If it has none, the error names its file and line."""
        record = self.records()[row]
        try:
            return record[name]
        except KeyError:
            problem = f"{self.place(row)} has no field {name!r}. It has {list(record)}."
            raise InvalidValueError(problem) from None
        except (TypeError, IndexError):
            problem = f"{self.place(row)} is {type(record).__name__}, not a dict with the field {name!r}."
            raise InvalidTypeError(problem) from None

    def values(self, name: str) -> list[Any]:
        """Every record's field. Other columns stay in Arrow."""
        if self._records is not None or name not in self._table.schema.names:
            try:
                return list(map(itemgetter(name), self.records()))
            except (KeyError, TypeError, IndexError):
                return [self.value(row, name) for row in range(len(self))]
        values = self._python_column(name)
        values = values if self._left is None else _picked(values, self._left)
        if Unreadable in set(map(type, values)):
            row = list(map(type, values)).index(Unreadable)
            advice = 'To leave such records out, pass on_error="skip".'
            raise FormatError(f"{self.place(row)}: it cannot be read ({values[row]}). {advice}")
        return values

    def texts(self, name: str) -> list[str]:
        """Every record's field, which must be text."""
        texts = self.values(name)
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                raise InvalidTypeError(
                    f"{self.place(row)}: the field {name!r} is {text!r:.40}, not text. "
                    "Leave such records out with keep()."
                )
        return texts

    def arrow_texts(self, name: str) -> Any:
        """The field as an Arrow array of strings with no nulls, where it is one already. Otherwise None."""
        if self._records is not None or name not in self._table.schema.names:
            return None
        if str(self._table.schema.field(name).type) not in ("string", "large_string"):
            return None
        column = self._arrow_rows(self._table.select([name])).column(0)
        return None if column.null_count else column

    def first_non_record(self) -> int | None:
        """The first row that is no mapping with strings for keys."""
        return None if self._records is None else first_non_record(self._records)

    def table(self, wanted: Container[str] | None = None, declared: Any = None) -> Any:
        """The records, which must be mappings, as an Arrow record batch. Raises TypeConflictError.

        It has the schema `declared`, or else the `wanted` fields or all. Only changed columns are converted.
        """
        from flakemill.formats.arrow_types.from_records import table_of  # which loads PyArrow
        from flakemill.formats.arrow_types.schemas import conform_table

        unchanged = None
        if self._table is not None:
            names = self._table.schema.names
            same = [name for name in names if (wanted is None or name in wanted) and self._is_unchanged(name)]
            unchanged = self._arrow_rows(self._table if same == names else self._table.select(same))
        if self._records is None or (unchanged is not None and set(map(len, self._records)) == {len(same)}):
            table = unchanged
        else:
            table = table_of(self._records, unchanged, wanted, declared)
        return table if declared is None else conform_table(table, declared, declared=True)

    def _python_column(self, name: str) -> list[Any]:
        if name not in self._converted:
            self._converted[name] = python_values(self._table.column(name))
        return self._converted[name]

    def _is_unchanged(self, name: str) -> bool:
        if self._records is None:
            return True
        before = self._converted[name]
        if not holds_same(self._records, name, before, self._left):
            return False
        try:  # a list or a dict can be changed in place
            is_flat = not is_nested(self._table.schema.field(name).type)
            return is_flat or before == python_values(self._table.column(name))
        except ValueError:  # it now holds an array, which `==` cannot judge
            return False

    def _arrow_rows(self, table: Any) -> Any:
        if self._left is None:
            return table
        if not table.num_columns or not self._left:
            return table.slice(0, len(self._left))
        return take(table, self._left)


def _picked(values: Sequence[Any], rows: Sequence[int]) -> list[Any]:
    return [values[row] for row in rows]

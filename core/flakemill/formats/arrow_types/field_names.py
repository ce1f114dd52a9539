"""How a column's type stays with a record while that is a plain dict in a script's hands.

The dicts that are made from a table have string objects of their own as keys. Every copy of a dict shares its
keys, so a key's identity tells which column the value came from, whenever the script passes it on.
A column of labels has a key for each number, which also tells whether the script has renumbered it.
"""

from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

from flakemill.formats.arrow_types.features import features_of, label_names


class Column(NamedTuple):
    key: str
    schema: Any  # of its table
    labels: object  # in a column of labels, what `label_numbers` gave for the value


# By the id of the key. Entries stay for good, so that no other object gets that id.
COLUMNS: dict[int, Column] = {}


class _Keys(dict[object, str]):
    """The keys of one column, by the numbers of the labels."""

    def __init__(self, schema: Any, name: str, has_labels: bool) -> None:
        self._schema, self._name, self._has_labels = schema, name, has_labels

    def __missing__(self, labels: object) -> str:
        key = self[labels] = "".join([self._name, ""])  # a new object, even of one character
        COLUMNS[id(key)] = Column(key, self._schema, labels)
        return key

    def of(self, values: list[Any]) -> Iterable[str]:
        return map(self.__getitem__, map(label_numbers, values)) if self._has_labels else repeat(self[None])


_keys_by_schema: dict[bytes, list[_Keys]] = {}


def label_numbers(value: Any) -> object:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return frozenset(map(label_numbers, value))
    if hasattr(value, "tolist"):
        return label_numbers(value.tolist())
    return value if isinstance(value, int) else None


def records_of(schema: Any, columns: list[list[Any]], count: int) -> list[dict[str, Any]]:
    """A dict for each row, from the values of the schema's columns."""
    spelt = schema.serialize().to_pybytes()
    if spelt not in _keys_by_schema:
        features = features_of(schema)
        own = [_Keys(schema, name, bool(label_names(features.get(name)))) for name in schema.names]
        _keys_by_schema[spelt] = own
    records: list[dict[str, Any]] = [{} for _ in range(count)]
    for keys, values in zip(_keys_by_schema[spelt], columns, strict=True):
        for record, key, value in zip(records, keys.of(values), values, strict=False):
            record[key] = value
    return records

"""Dicts as an Arrow record batch, in which a field that came from a column has that column's type again."""

from collections import defaultdict
from collections.abc import Container
from functools import cache, reduce
from itertools import chain
from typing import Any

import pyarrow as pa

from flakemill.formats.arrow_types.casting import TypeConflictError, common_type
from flakemill.formats.arrow_types.features import features_of, label_conflict, label_names, with_features
from flakemill.formats.arrow_types.field_names import COLUMNS, label_numbers
from flakemill.formats.arrow_types.from_python import array_of, inferred
from flakemill.formats.arrow_types.schemas import table_from


def table_of(records: list[Any], unchanged: Any, wanted: Container[str] | None, declared: Any) -> Any:
    """`unchanged` is None, or a record batch of the columns that need no converting."""
    is_typed = bool(COLUMNS) and not COLUMNS.keys().isdisjoint(map(id, chain.from_iterable(records)))
    values_by_key = cache(lambda: _values_by_key(records))
    fields, arrays, features = [], [], {}
    for name in dict.fromkeys(chain.from_iterable(records)):
        if wanted is not None and name not in wanted:
            continue
        if unchanged is not None and name in unchanged.schema.names:
            array, homes = unchanged.column(name), [unchanged.schema]
        elif declared is not None and name in declared.names:
            array, homes = inferred([it.get(name) for it in records], declared.field(name).type, name), []
        elif is_typed:
            array, homes = _typed_column(records, name, values_by_key()[name])
        else:
            array, homes = array_of([record.get(name) for record in records], None, name), []
        old = homes[0].field(name) if homes else None
        is_as_before = old is not None and old.type == array.type and (old.nullable or not array.null_count)
        fields.append(old if is_as_before else pa.field(name, array.type))
        arrays.append(array)
        said = [features_of(home).get(name) for home in homes]
        if problem := label_conflict(said):
            raise TypeConflictError(name, problem)
        features[name] = said[0] if is_as_before and said.count(said[0]) == len(said) else None
    schema = with_features(pa.schema(fields), {name: it for name, it in features.items() if it})
    # A table that is as it was keeps all its metadata.
    home = next((COLUMNS[id(key)].schema for key in records[0] if id(key) in COLUMNS), None)
    if home is not None and home.equals(schema) and features_of(home) == features_of(schema):
        schema = home
    return table_from(arrays, schema, len(records))


def _values_by_key(records: list[Any]) -> dict[str, dict[int | None, list[Any]]]:
    """Each field's values, by the id of their key if that is a column's, and otherwise under None."""
    found: dict[str, dict[int | None, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        for key, value in record.items():
            found[key][id(key) if id(key) in COLUMNS else None].append(value)
    return found


def _typed_column(records: list[Any], name: str, by_key: dict[Any, list[Any]]) -> tuple[Any, list[Any]]:
    """A field's array, and the schemas of the tables that it came from, if all of it came from tables."""
    own = by_key.pop(None, [])
    homes = {id(COLUMNS[key].schema): COLUMNS[key].schema for key in by_key}
    kinds = [home.field(name).type for home in homes.values()]
    values = [record.get(name) for record in records]
    if any(value is not None for value in own):
        kinds.append(inferred(own, None, name).type)
        homes = {}
    array = array_of(values, reduce(lambda a, b: common_type(a, b, name), kinds, pa.null()), name)
    if any(label_names(features_of(home).get(name)) for home in homes.values()) and any(
        value is not None and label_numbers(value) != COLUMNS[key].labels
        for key, some in by_key.items()
        for value in some
    ):
        homes = {}  # the script has renumbered the labels, so their names may no longer hold
    return array, list(homes.values())

"""One schema for several tables, with the `datasets` features on which they agree."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from flakemill.formats.arrow_types.casting import TypeConflictError, common_fields, conform_columns, family
from flakemill.formats.arrow_types.features import features_of, with_features


def common_schema(schemas: Iterable[Any]) -> Any:
    """The narrowest schema that holds them all. Raises TypeConflictError where there is none."""
    first, *others = schemas
    if all(first.equals(other, check_metadata=True) for other in others):
        return first
    schema = first
    for other in others:
        schema = pa.schema(common_fields(schema, other))
    described = [(other, features_of(other)) for other in (first, *others)]
    features = {}
    for field in schema:
        said = [
            own.get(field.name) if other.field(field.name).type == field.type else None
            for other, own in described
            if field.name in other.names and other.field(field.name).type != pa.null()
        ]
        if said and said[0] and said.count(said[0]) == len(said):
            features[field.name] = said[0]
    return with_features(schema, features)


def agreed_schema(schemas: Sequence[Any]) -> Any:
    """As `common_schema`, where it is also a conflict that the features differ."""
    common = common_schema(schemas)
    if lost := _lost_features(schemas, common):
        raise TypeConflictError(lost[0], "its feature, such as the names of its labels, differs")
    return common


def _lost_features(schemas: Iterable[Any], common: Any) -> list[str]:
    """The fields of which `common` no longer says what Arrow's types cannot, such as the labels' names."""

    def says_more(feature: Any) -> bool:
        if not isinstance(feature, dict):
            return isinstance(feature, list) and any(map(says_more, feature))
        is_special = feature.get("_type") not in (None, "Value", "List", "LargeList", "Sequence", "Json")
        return is_special or any(map(says_more, feature.values()))

    special = {name for schema in schemas for name, it in features_of(schema).items() if says_more(it)}
    return sorted(special & set(common.names) - features_of(common).keys())


def storable(schema: Any) -> Any:
    """Parquet has no struct without fields, so a field that is always `{}` is stored as null."""

    def stored(field: Any) -> Any:
        kind = field.type
        if "struct<>" not in str(kind):
            return field
        if family(kind) == "struct":
            return pa.field(field.name, pa.struct(map(stored, kind)) if kind.num_fields else pa.null())
        return field.with_type(pa.list_(stored(kind.value_field))) if family(kind) == "list" else field

    return pa.schema(map(stored, schema), schema.metadata)


def conform_table(table: Any, schema: Any, *, declared: bool = False) -> Any:
    """A record batch with exactly this schema."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    return table_from(
        conform_columns(columns, schema, table.num_rows, declared=declared), schema, table.num_rows
    )


def table_from(arrays: list[Any], schema: Any, rows: int) -> Any:
    if not arrays:  # only so does a batch have rows and no columns
        return pa.record_batch([pa.nulls(rows)], [""]).select([])
    return pa.RecordBatch.from_arrays(arrays, schema=schema)

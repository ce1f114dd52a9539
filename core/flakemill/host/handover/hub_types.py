"""The Arrow types that `datasets` cannot open, as the nearest that it can."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flakemill.formats.arrow_types.casting import as_list, list_of

_REFUSED = re.compile(r"map<|list_view<|decimal(32|64)\(|extension<arrow\.(uuid|fixed_shape_tensor)")


def loadable_schema(schema: Any) -> Any:
    return loadable(
        pa.RecordBatch.from_arrays([pa.nulls(0, it) for it in schema.types], schema=schema)
    ).schema


def loadable(batch: Any) -> Any:
    """Maps become lists of keys and values, UUIDs text, and tensors lists of lists."""
    columns = list(map(_converted, batch.columns))
    fields = [field.with_type(column.type) for field, column in zip(batch.schema, columns, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def _converted(array: Any) -> Any:
    kind = array.type
    if not _REFUSED.search(str(kind)):
        return array
    extension = getattr(kind, "extension_name", None)
    if extension == "arrow.uuid":
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if extension == "arrow.fixed_shape_tensor":
        nested = kind.value_type
        for _ in kind.shape:
            nested = list_of(nested)
        return pa.array([value.to_numpy().tolist() if value.is_valid else None for value in array], nested)
    if pa.types.is_decimal(kind):
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_dictionary(kind):
        return _converted(array.dictionary_decode())
    nulls = array.is_null() if array.null_count else None
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(list(map(_converted, array.flatten())), kind.names, mask=nulls)
    array = array.view(as_list(kind)) if pa.types.is_map(kind) else array
    ends = pc.cumulative_sum(pc.list_value_length(array).fill_null(0).cast(pa.int32()))
    items = _converted(array.flatten())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.ListArray.from_arrays(offsets, items, list_of(items.type), mask=nulls)

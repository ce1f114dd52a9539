"""The type that holds the values of two types, and casts that change no value."""

from typing import Any

import pyarrow as pa
from pyarrow import types

from flakemill.formats.arrow_types.buffers import from_numpy, list_offsets
from flakemill.formats.arrow_types.to_python import is_json

_FAMILIES = {
    "integer": types.is_integer,
    "float": types.is_floating,
    "decimal": types.is_decimal,
    "text": lambda kind: kind in (pa.string(), pa.large_string(), pa.string_view()),
    "bytes": lambda kind: "binary" in str(kind).partition("<")[0],
    "date": types.is_date,
    "time": types.is_time,
    "duration": types.is_duration,
    "local time": lambda kind: types.is_timestamp(kind) and kind.tz is None,
    "instant": types.is_timestamp,
    "struct": types.is_struct,
    "map": types.is_map,
    "list": lambda kind: types.is_nested(kind) and hasattr(kind, "value_field"),
}
_NUMBERS = {"integer", "float", "decimal"}
_TIMES = {"date", "time", "duration", "local time", "instant"}
# What a declared schema may ask for, besides another type of the same family. A CSV file has only text.
_CONVERSIONS = {
    "text": _NUMBERS | _TIMES | {"bytes", "bool"},
    "integer": _NUMBERS | _TIMES,
    "float": {"integer"},
    "date": {"local time"},
}


class TypeConflictError(Exception):
    """Values of the field at `path`, such as `meta.score`, that one type cannot hold exactly."""

    def __init__(self, path: str, problem: object) -> None:
        super().__init__(f"the field {path!r} fits no one Parquet type ({problem})")
        self.path, self.problem = path, problem


def family(kind: Any) -> str:
    return next((name for name, test in _FAMILIES.items() if test(kind)), str(kind))


def list_of(item: Any, is_large: bool = False) -> Any:
    """With Parquet's name for the item, so that a file that is read and written again keeps its bytes."""
    return (pa.large_list if is_large else pa.list_)(pa.field("element", item))


def common_type(a: Any, b: Any, path: str) -> Any:
    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if types.is_dictionary(a) and types.is_dictionary(b) and a.value_type == b.value_type:
        return pa.dictionary(pa.int32(), a.value_type)
    if "arrow.uuid" in (getattr(a, "extension_name", None), getattr(b, "extension_name", None)):
        raise TypeConflictError(path, f"it holds both {a} and {b}")  # the UUIDs would read back as bytes
    a, b = _plain(a), _plain(b)
    families = {family(a), family(b)}
    if a == b:
        return a
    if families == {"struct"}:
        return pa.struct(common_fields(a, b, f"{path}."))
    if families == {"map"}:
        return pa.map_(common_type(a.key_type, b.key_type, path), common_type(a.item_type, b.item_type, path))
    if families == {"list"}:
        is_large = types.is_large_list(a) or types.is_large_list(b)
        return list_of(common_type(a.value_type, b.value_type, path), is_large)
    if families == {"integer"} and pa.uint64() in (a, b):
        return pa.uint64()  # the cast then refuses a negative number
    if families == {"integer", "float"}:
        return pa.float64()
    if families == {"instant"} and a.tz != b.tz:
        a, b = pa.timestamp(a.unit, "UTC"), pa.timestamp(b.unit, "UTC")
    if families == {"text"}:
        return pa.large_string()
    if len(families) == 1 or families == {"integer", "decimal"}:
        try:
            both = [pa.schema([("", a)]), pa.schema([("", b)])]
            return pa.unify_schemas(both, promote_options="permissive").field(0).type
        except pa.ArrowException:
            pass
    raise TypeConflictError(path, f"it holds both {a} and {b}")


def common_fields(a: Any, b: Any, prefix: str = "") -> list[Any]:
    """The fields of two schemas or structs, in the order in which they first appear."""
    left, right = ({field.name: field for field in fields} for fields in (a, b))
    fields = []
    for name, field in (left | right).items():
        if name in left and name in right and left[name].equals(field):
            fields.append(left[name])
        else:
            kind = common_type(left.get(name, field).type, field.type, prefix + name)
            fields.append(field.with_nullable(True) if kind == field.type else pa.field(name, kind))
    return fields


def _plain(kind: Any) -> Any:
    if types.is_dictionary(kind):
        return kind.value_type
    # JSON's text and a plain string would read back as different things.
    return kind if is_json(kind) else getattr(kind, "storage_type", kind)


def conform(array: Any, kind: Any, path: str, declared: bool = False) -> Any:
    """`array` with the type `kind`. A declared type may round floats and parse text."""
    try:
        return _cast(array, kind, path, declared)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeConflictError(path, f"it cannot be {kind}: {error}") from None


def _cast(array: Any, kind: Any, path: str, declared: bool) -> Any:
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if types.is_dictionary(array.type):
        return _cast(array.dictionary_decode(), kind, path, declared)
    if _plain(array.type) != array.type:
        return _cast(array.storage, kind, path, declared)
    if hasattr(kind, "storage_type"):
        return pa.ExtensionArray.from_storage(kind, _cast(array, kind.storage_type, path, declared))
    if types.is_dictionary(kind):
        return _cast(array, kind.value_type, path, declared).dictionary_encode().cast(kind)
    source, target = family(array.type), family(kind)
    if array.type == pa.struct([]) and types.is_null(kind):
        return pa.nulls(len(array))
    if source == target == "struct":
        return _cast_struct(array, kind, path, declared)
    if source == target == "map":
        return _cast(array.view(as_list(array.type)), as_list(kind), path, declared).view(kind)
    if (source, target) == ("map", "list"):
        return _cast(array.view(as_list(array.type)), kind, path, declared)
    if source == target == "list":
        return _cast_list(array, kind, path, declared)
    allowed = _CONVERSIONS.get(source, ()) if declared else _NUMBERS if source == "integer" else ()
    if source != target and target not in allowed:
        raise TypeConflictError(path, f"it holds {array.type}, not {kind}")
    if (source, target) == ("integer", "decimal"):  # Arrow goes by the type's digits, not the values'
        array = array.cast(pa.decimal128(20))
    cast = array.cast(kind)
    if source == target == "float" and kind.bit_width < array.type.bit_width:
        import pyarrow.compute as pc

        before, after = array.cast(pa.float64()), cast.cast(pa.float64())
        lost = pc.is_inf(after) if declared else pc.not_equal(before, after)
        if pc.any(pc.and_(lost, pc.is_finite(before))).as_py():
            raise TypeConflictError(path, f"a number does not fit {kind}")
    return cast


def as_list(map_type: Any) -> Any:
    return pa.list_(pa.struct([map_type.key_field, map_type.item_field]))


def _cast_struct(array: Any, kind: Any, path: str, declared: bool) -> Any:
    children = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    columns = conform_columns(children, kind, len(array), f"{path}.", declared, array.null_count)
    return pa.StructArray.from_arrays(
        columns, fields=list(kind), mask=array.is_null() if array.null_count else None
    )


def _cast_list(array: Any, kind: Any, path: str, declared: bool) -> Any:
    offsets = from_numpy(list_offsets(array))
    items = conform(array.flatten(), kind.value_type, path, declared)
    if items.null_count and not kind.value_field.nullable:
        raise TypeConflictError(path, "an item is null, which its type forbids")
    mask = array.is_null() if array.null_count else None
    return pa.LargeListArray.from_arrays(offsets, items, mask=mask).cast(kind)


def conform_columns(
    columns: dict[str, Any], fields: Any, rows: int, prefix: str = "", declared: bool = False, absent: int = 0
) -> list[Any]:
    """An array for each of `fields`. `absent` rows are null as a whole."""
    names = {field.name for field in fields}
    for name, column in columns.items():
        if name not in names and column.null_count < rows:
            raise TypeConflictError(prefix + name, "the schema has no such field")
    arrays = []
    for field in fields:
        path = prefix + field.name
        array = conform(columns.get(field.name, pa.nulls(rows)), field.type, path, declared)
        if array.null_count > absent and not field.nullable:
            raise TypeConflictError(path, "it is null or missing, which the schema forbids")
        arrays.append(array)
    return arrays

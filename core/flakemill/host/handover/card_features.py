"""An Arrow schema as the `features` of a dataset card."""

from typing import Any

import pyarrow as pa

from flakemill.formats.arrow_types.features import features_of

_RENAMED = {"halffloat": "float16", "float": "float32", "double": "float64", "date32[day]": "date32"}
_PLAIN = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_timestamp,
    pa.types.is_date32,
    pa.types.is_null,
)


class _UnknownError(Exception):
    pass


def features(schema: Any) -> list[dict[str, Any]] | None:
    """None unless the card can say exactly what the files do. `datasets` then goes by the files."""
    try:
        return _fields(schema, features_of(schema))
    except _UnknownError:
        return None


def _fields(fields: Any, noted: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"name": field.name, **_feature(field.type, noted.get(field.name) or {})} for field in fields]


def _feature(kind: Any, noted: Any) -> dict[str, Any]:
    named = noted.get("_type") if isinstance(noted, dict) else "another"
    if named == "ClassLabel":
        return {
            "dtype": {"class_label": {"names": {str(id_): name for id_, name in enumerate(noted["names"])}}}
        }
    if noted == {"_type": "Image"}:
        return {"dtype": "image"}
    if named in (None, "List") and pa.types.is_list(kind):
        return {"list": _inner(_feature(kind.value_type, noted.get("feature", {})))}
    if named is None and pa.types.is_struct(kind):
        return {"struct": _fields(kind, noted)}
    if named in (None, "Value") and any(test(kind) for test in _PLAIN):
        return {"dtype": _RENAMED.get(str(kind), str(kind))}
    raise _UnknownError


def _inner(feature: dict[str, Any]) -> Any:
    """Inside a list, the Hub leaves out the words `dtype` and `struct`."""
    return feature.get("dtype") or feature.get("struct") or feature

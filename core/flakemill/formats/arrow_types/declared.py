"""What `schema=` may be: an Arrow schema, or `datasets` features, some of which encode their values."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.casting import TypeConflictError
from flakemill.formats.arrow_types.features import features_of, label_names
from flakemill.formats.arrow_types.to_python import check_names


def declared(schema: Any) -> tuple[Any, dict[str, Any]]:
    """The Arrow schema, and the features of the fields that `encoded` must see."""
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(schema, datasets.Features):
        return schema.arrow_schema, {name: feature for name, feature in schema.items() if _encodes(feature)}
    if not isinstance(schema, pa.Schema):
        raise InvalidTypeError(
            f"schema must be a pyarrow.Schema or datasets.Features, not {type(schema).__name__}."
        )
    check_names(schema, "schema")
    if not schema.names:
        raise InvalidValueError("schema has no fields, and Parquet needs one.")
    return schema, {}


def _encodes(feature: Any) -> bool:
    if isinstance(feature, dict):
        return any(map(_encodes, feature.values()))
    if hasattr(feature, "feature"):
        return _encodes(feature.feature)
    # Those of a Value would turn 1.5 into 1 and 7 into "7", where the cast to the schema refuses.
    return hasattr(feature, "encode_example") and type(feature).__name__ not in ("Value", "Json")


def encoded(value: Any, feature: Any) -> Any:
    """A label's number for its name, an image's bytes for the image, and so on. The rest is left as it is."""
    if value is None or not _encodes(feature):
        return value
    if isinstance(feature, dict):
        is_dict = isinstance(value, Mapping)
        return {name: encoded(item, feature.get(name)) for name, item in value.items()} if is_dict else value
    if hasattr(feature, "feature"):
        return value if isinstance(value, str | Mapping) else [encoded(it, feature.feature) for it in value]
    return _embedded(value, feature) if hasattr(feature, "embed_storage") else feature.encode_example(value)


def _embedded(value: Any, feature: Any) -> dict[str, Any]:
    """An image or a sound as its file's bytes. Audio's `encode_example` needs PyTorch even for those."""
    if isinstance(value, bytes | bytearray):
        value = {"bytes": bytes(value)}
    elif isinstance(value, str | os.PathLike):
        value = {"path": value}
    elif not isinstance(value, Mapping) or "array" in value:
        value = feature.encode_example(value)
    content, path = value.get("bytes"), value.get("path") and os.fspath(value["path"])
    if content is None and not path:
        raise ValueError('it needs "bytes" or a "path"')
    if path and "://" not in path and (content is None or Path(path).is_absolute()):
        # The file will be gone when the step ends.
        return {"bytes": Path(path).read_bytes() if content is None else content, "path": Path(path).name}
    return {"bytes": content, "path": path}


def check_numbering(table_of: Callable[[list[str]], Any], schema: Any) -> None:
    """A schema may rename labels, but not give a name another number than the records have for it."""
    for name, feature in features_of(schema).items():
        try:
            own = label_names(feature) and label_names(features_of(table_of([name]).schema).get(name))
        except TypeConflictError:  # such as names beside numbers, which the schema settles
            continue
        for before, after in zip(own, label_names(feature), strict=False):
            if before != after and any(it in after and after.index(it) != n for n, it in enumerate(before)):
                raise TypeConflictError(
                    name, f"its labels are {before!s:.200}, and the schema has {after!s:.200}"
                )

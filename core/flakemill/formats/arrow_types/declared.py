"""What `schema=` may be: an Arrow schema, or `datasets` features, some of which encode their values."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from flakemill.errors import InvalidTypeError, InvalidValueError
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
    stored = feature.encode_example(value)
    if hasattr(feature, "embed_storage") and stored["bytes"] is None and "://" not in stored["path"]:
        file = Path(stored["path"])  # which will be gone when the step ends
        return {"bytes": file.read_bytes(), "path": file.name}
    return stored

"""What `datasets` says of a table's columns beyond their Arrow types, such as the names of labels."""

import json
from collections.abc import Iterable
from typing import Any

from flakemill.errors import InvalidValueError

_KEY = b"huggingface"


def features_of(schema: Any) -> dict[str, Any]:
    """Each column's feature, as JSON has it."""
    try:
        return dict(json.loads(schema.metadata[_KEY])["info"]["features"])
    except (TypeError, KeyError, ValueError):
        return {}


def with_features(schema: Any, features: dict[str, Any]) -> Any:
    metadata = {_KEY: json.dumps({"info": {"features": features}})}
    return schema.with_metadata(metadata) if features else schema.remove_metadata()


def label_names(feature: Any) -> list[Any]:
    """The names of each ClassLabel in a feature, at any depth."""
    if isinstance(feature, dict):
        if feature.get("_type") == "ClassLabel":
            return [feature.get("names")]
        feature = list(feature.values())
    return [names for inner in feature for names in label_names(inner)] if isinstance(feature, list) else []


def label_conflict(features: Iterable[Any]) -> str | None:
    """What is wrong if the features give one number different names."""
    said = list(filter(None, map(label_names, features)))
    if other := next((names for names in said if names != said[0]), None):
        return f"its labels are {said[0]!s:.200} in some records and {other!s:.200} in others"
    return None


class LabelCheck:
    """Refuses to join tables in which the same number stands for different labels."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[Any, str]] = {}  # each field's feature, and where it was seen
        self._last_schema: Any = None

    def add(self, schema: Any, place: str) -> None:
        if schema is None or (
            self._last_schema is not None and schema.metadata == self._last_schema.metadata
        ):
            return
        self._last_schema = schema
        for name, feature in features_of(schema).items():
            if not label_names(feature):
                continue
            first, first_place = self._first.setdefault(name, (feature, place))
            if problem := label_conflict([first, feature]):
                raise InvalidValueError(
                    f"{first_place} and {place} disagree on the field {name!r}: {problem}. Read each by "
                    "itself, and give the labels one numbering, or their names, with transform()."
                )

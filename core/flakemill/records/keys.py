"""The keys of records, as digests that are the same on every machine and in every release."""

import datetime
import decimal
import hashlib
import numbers
import operator
import re
import uuid
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from flakemill.errors import InvalidTypeError
from flakemill.records._key_set import KeySet

Key = str | Callable[[Any], object]
_SIZE = 16
_MOST_PARTS = 8  # of a key, whose types are checked
_NUMBER_OR_TIME = re.compile(r"[-0-9][-+0-9.:eTZ ]{0,39}")
_KINDS: dict[str, Any] = {
    "bool": bool,
    "number": int | float,
    "decimal": decimal.Decimal,
    "time": datetime.date | datetime.time,
    "bytes": bytes | bytearray,
    "uuid": uuid.UUID,
}
_PLAIN = (str, int)
_SPELT_IN_DIGITS = {"digits", "number", "decimal", "time"}  # so that other text cannot be one of them


def digest(key: object, salt: bytes = b"") -> bytes:
    """128 bits of a key's SHA-256."""
    return hashlib.sha256(salt + _spelling(key)).digest()[:_SIZE]


def key_set() -> KeySet:
    return KeySet(_spelling, KeyTypes().check)


def check_key(key: object) -> None:
    if not isinstance(key, str) and not callable(key):
        raise InvalidTypeError(
            f"key must be a field's name or a function, not {type(key).__name__}. "
            'For several fields, pass lambda record: (record["a"], record["b"]).'
        )


class KeyTypes:
    """Refuses keys of types that may spell one thing in two ways, as a CSV file's "7" and Parquet's 7 do."""

    def __init__(self) -> None:
        self._examples: dict[tuple[object, ...], dict[str, object]] = {}  # by place in the key, and by kind

    def check(self, key: Any, place: tuple[object, ...] = ()) -> None:
        if type(key) not in _PLAIN:  # the usual keys are spared these slow tests
            key = key.tolist() if hasattr(key, "tolist") else key
            if isinstance(key, list | tuple | Mapping):
                parts = key.items() if isinstance(key, Mapping) else enumerate(key)
                for name, item in islice(parts, _MOST_PARTS):
                    self.check(item, (*place, name))
                return
        kind, examples = _kind(key), self._examples.setdefault(place, {})
        if kind is None or kind in examples:
            return
        for other, example in examples.items():
            if not ("text" in (kind, other) and {kind, other} - {"text"} <= _SPELT_IN_DIGITS):
                raise InvalidTypeError(
                    f"The keys are of different types, such as {example!r:.40} and {key!r:.40}, which are "
                    'never equal. Give them one type, as key=lambda record: str(record["id"]) does.'
                )
        examples[kind] = key


def _kind(value: object) -> str | None:
    if isinstance(value, str):
        return "digits" if _NUMBER_OR_TIME.fullmatch(value) else "text"
    if type(value) is int:
        return "number"
    if value is None or value != value:  # pandas has NaN for a missing text
        return None
    return next((kind for kind, classes in _KINDS.items() if isinstance(value, classes)), None)


def _spelling(value: Any) -> bytes:
    """Bytes that are equal exactly when the values are. Changing them would move rows between splits."""
    if isinstance(value, str):
        return b"s" + value.encode(errors="surrogatepass")
    if type(value) is int:
        return b"i%x" % value
    if isinstance(value, bytes | bytearray):
        return b"b" + value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return b"c" + str(value).encode()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return b"i%x" % int(value)
    if isinstance(value, float):
        return b"f" + value.hex().encode()
    if isinstance(value, list | tuple):
        return b"l" + b"".join(b"%d:%b" % (len(item), item) for item in map(_spelling, value))
    if isinstance(value, Mapping):
        return b"m" + _spelling(sorted(map(_spelling, value.items())))
    if isinstance(value, set | frozenset):
        return b"u" + _spelling(sorted(map(_spelling, value)))
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal | uuid.UUID):
        return b"o" + str(value).encode()
    raise InvalidTypeError(
        f"A key must be text, a number, or a list or dict of those, not {type(value).__name__}."
    )


def seed_bytes(seed: int) -> bytes:
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise InvalidTypeError(f"seed must be an integer, not {seed!r}.")
    return b"%d:" % operator.index(seed)

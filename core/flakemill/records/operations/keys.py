"""The keys of records, as digests that are the same on every machine and in every release."""

import datetime
import decimal
import hashlib
import numbers
import operator
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.operations.lookups import fields_read
from flakemill.records.rows import Row

Key = str | Callable[[Any], object]
_SIZE = 16


def digest(key: object, salt: bytes = b"") -> bytes:
    """128 bits of a key's SHA-256."""
    return hashlib.sha256(salt + _spelling(key)).digest()[:_SIZE]


class _PlainKeySet:
    """What stands in for the compiled set, at five times its memory."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    def add(self, key: object) -> int:
        count = len(self._numbers)
        number = self._numbers.setdefault(digest(key), count)
        return -1 if number == count else number


def key_set() -> Any:
    try:
        from flakemill.records._key_set import KeySet
    except ImportError:
        return _PlainKeySet()
    return KeySet(_spelling)


def key_reader(key: Key) -> Callable[[Row, int], object]:
    """A function from a row and its number to its key."""
    if not isinstance(key, str) and not callable(key):
        raise InvalidTypeError(
            f"key must be a field's name or a function, not {type(key).__name__}. "
            'For several fields, pass lambda record: (record["a"], record["b"]).'
        )

    if isinstance(key, str):
        return lambda row, number: _field(row, key, number)
    names = fields_read(key)
    return lambda row, _: key(row.part(names))


def _field(row: Row, name: str, number: int) -> object:
    try:
        return row.field(name)
    except KeyError:
        raise InvalidValueError(
            f"Record {number} has no field {name!r}. It has {list(row.names())}."
        ) from None
    except (TypeError, IndexError):
        kind = type(row.value()).__name__
        raise InvalidTypeError(f"Record {number} is {kind}, not a dict with the field {name!r}.") from None


def _spelling(value: Any) -> bytes:
    """Bytes that are equal exactly when the values are. Changing them would move rows between splits."""
    if isinstance(value, str):
        return b"s" + value.encode(errors="surrogatepass")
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

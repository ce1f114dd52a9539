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

Key = str | Callable[[Any], object]
_SIZE = 16
_KEYS_IN_A_BUCKET = 64


def digester(key: Key, salt: bytes = b"") -> Callable[[Any, int], bytes]:
    """A function from a record and its number to 128 bits of its key's SHA-256."""
    if not isinstance(key, str) and not callable(key):
        raise InvalidTypeError(
            f"key must be a field's name or a function, not {type(key).__name__}. "
            'For several fields, pass lambda record: (record["a"], record["b"]).'
        )

    def digest(record: Any, number: int) -> bytes:
        value = _field(record, key, number) if isinstance(key, str) else key(record)
        return hashlib.sha256(salt + _spelling(value)).digest()[:_SIZE]

    return digest


def _field(record: Any, name: str, number: int) -> object:
    try:
        return record[name]
    except KeyError:
        raise InvalidValueError(f"Record {number} has no field {name!r}. It has {list(record)}.") from None
    except (TypeError, IndexError):
        kind = type(record).__name__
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


class DigestSet:
    """Digests packed end to end in buckets: about 25 bytes each, where a `set` takes about 100."""

    def __init__(self) -> None:
        self._buckets = [bytearray()]
        self._room = _KEYS_IN_A_BUCKET

    def __contains__(self, digest: bytes) -> bool:
        # A match that straddles two digests is as unlikely as any other collision of 128 bits.
        return digest in self._buckets[int.from_bytes(digest) % len(self._buckets)]

    def add(self, digest: bytes) -> bool:
        """Add a digest, and say whether it was new."""
        bucket = self._buckets[int.from_bytes(digest) % len(self._buckets)]
        if digest in bucket:
            return False
        bucket += digest
        self._room -= 1
        if not self._room:
            self._double()
        return True

    def _double(self) -> None:
        # One bucket at a time, so that growing never needs a second copy of the table.
        count = len(self._buckets)
        byte, bit = divmod(count.bit_length() - 1, 8)
        for index in range(count):
            old, halves = self._buckets[index], (bytearray(), bytearray())
            for start in range(0, len(old), _SIZE):
                halves[old[start + _SIZE - 1 - byte] >> bit & 1].extend(old[start : start + _SIZE])
            self._buckets[index] = halves[0]
            self._buckets.append(halves[1])
        self._room = count * _KEYS_IN_A_BUCKET

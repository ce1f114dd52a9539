# cython: auto_pickle=False, binding=False
"""Walks through a record's Python values, which is done for every record."""

import copy
from collections.abc import Mapping

from flakemill.errors import InvalidValueError


cdef enum:
    DEEPEST = 400  # nothing else would stop a recursion here
    SMALL_VALUE = 32  # bytes


cdef int check_depth(int depth) except -1:
    if depth > DEEPEST:
        raise InvalidValueError(f"A record holds itself, or is nested more than {DEEPEST:d} deep.")
    return 0


cpdef Py_ssize_t size_of(value, int depth=0) except -1:
    """Roughly the bytes that a value takes. In a long list, the first item stands for all."""
    cdef Py_ssize_t size = 0
    if isinstance(value, (str, bytes)):
        return len(value)
    if value is None or isinstance(value, (int, float)):
        return SMALL_VALUE
    check_depth(depth)
    if isinstance(value, dict):
        for item in (<dict>value).values():
            size += size_of(item, depth + 1)
    elif not isinstance(value, (list, tuple)):
        size = getattr(value, "nbytes", SMALL_VALUE)
    elif len(value) > 64:
        size = len(value) * size_of(value[0], depth + 1)
    else:
        for item in value:
            size += size_of(item, depth + 1)
    return size


def gather(items, base, list origins, list records, Py_ssize_t most_rows, Py_ssize_t most_bytes):
    """Move pairs of a position and a record to the lists. Return True at a limit, and False at their end."""
    cdef Py_ssize_t size = 0
    for position, record in items:
        size += size_of(record)
        origins.append(base + position)
        records.append(record)
        if size >= most_bytes or len(records) >= most_rows:
            return True
    return False


cpdef snapshot(value, int depth=0):
    """A copy that no change to `value` reaches."""
    kind = type(value)
    if kind is str or kind is int or kind is float or kind is bool or value is None:
        return value
    check_depth(depth)
    if kind is list:
        return [snapshot(item, depth + 1) for item in value]
    if kind is tuple:
        return tuple([snapshot(item, depth + 1) for item in value])
    if kind is dict or (isinstance(value, Mapping) and not isinstance(value, dict)):
        return {name: snapshot(item, depth + 1) for name, item in value.items()}
    if kind is memoryview:
        return value.tobytes()
    if isinstance(value, (dict, list, set, bytearray)) or hasattr(value, "tolist"):
        return copy.deepcopy(value)
    return value


def first_non_record(list values):
    """The place of the first value that is no mapping with strings for keys, or None."""
    cdef Py_ssize_t place
    for place, value in enumerate(values):
        if not isinstance(value, dict):
            if not isinstance(value, Mapping):
                return place
            value = dict(value)
        for name in <dict>value:
            if not isinstance(name, str):
                return place
    return None


def holds_same(list records, name, list values, rows):
    """Whether each record's field is the very value at its row. With no `rows`, they are in step."""
    cdef Py_ssize_t place
    for place, record in enumerate(records):
        if record.get(name, records) is not values[place if rows is None else rows[place]]:
            return False
    return True


cpdef bint is_plain_json(value, int depth=0) except -1:
    """Whether msgspec spells the value as the standard library does."""
    cdef double size
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return True
    if kind is float:  # they differ in exponents and in what is not finite
        size = abs(<double>value)
        return size == 0 or 1e-4 <= size < 1e16
    if depth > 32:
        return False
    if kind is dict:
        for name, item in (<dict>value).items():
            if type(name) is not str or not is_plain_json(item, depth + 1):
                return False
    elif kind is list:
        for item in <list>value:
            if not is_plain_json(item, depth + 1):
                return False
    return kind is dict or kind is list

"""Values of any kind as text, and whether two of them are the same."""

import json
import reprlib
from collections import deque
from typing import Any

import numpy as np

from flakemill._pickling import Versioned, state_of
from flakemill._sequences import shared_length
from flakemill.errors import FlakemillError
from flakemill.results.contents import Ids
from flakemill.tokenizers import BaseTokenizer

WIDTH = 200
_BYTES = (memoryview, bytes, bytearray)

_BRIEF = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = _BRIEF.maxstring = _BRIEF.maxother = WIDTH
_BRIEF.maxlevel = 3


def decoded(ids: Ids, tokenizer: BaseTokenizer | None) -> str | None:
    try:
        return None if tokenizer is None else tokenizer.decode(ids.array)
    except FlakemillError:  # the ids are not this tokenizer's
        return None


def as_text(value: Any, tokenizer: BaseTokenizer | None = None) -> str:
    if isinstance(value, Ids):
        text = decoded(value, tokenizer)
        return as_text(value.array) if text is None else text
    if isinstance(value, str):
        return str(value)
    if isinstance(value, _BYTES):
        return repr(bytes(value))
    try:
        return json.dumps(value, ensure_ascii=False, default=for_json)
    except (TypeError, ValueError, RecursionError):
        return _BRIEF.repr(value)


def for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "Mm":
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # their own order changes from run to run
    return repr(bytes(value)) if isinstance(value, memoryview) else str(value)


def exact(value: Any) -> bytes:
    """Equal for equal values, in any order of keys. NaN equals itself, and 1, 1.0 and True differ."""
    try:
        return _EXACT.encode(value).encode()
    except TypeError:  # a pickle's keys may be of any kind
        return repr(_tagged(value)).encode("unicode_escape")


def _tagged(value: Any) -> Any:
    if isinstance(value, Ids):
        value = value.array
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.dtype.kind not in "Mm" else {"\0": str(value.astype(str).tolist())}
    if isinstance(value, dict | set | frozenset):
        members = value.items() if isinstance(value, dict) else value
        return {"\0": sorted(exact(member).decode() for member in members)}
    if isinstance(value, list | tuple | deque):
        return [exact(member).decode() for member in value]
    if isinstance(value, Versioned):
        return state_of(value)
    return {"\0": repr(bytes(value) if isinstance(value, _BYTES) else value)}


_EXACT = json.JSONEncoder(sort_keys=True, check_circular=False, default=_tagged)


def clipped(text: str, start: int = 0, width: int = WIDTH) -> str:
    return ("…" if start else "") + text[start : start + width] + ("…" if len(text) > start + width else "")


def around_difference(a: str, b: str) -> tuple[str, str]:
    """Both texts, cut so that the first place where they differ is in view."""
    place = shared_length(a, b)
    start = place - WIDTH // 4 if a != b and place > WIDTH * 3 // 4 else 0
    return clipped(a, start), clipped(b, start)


def same(a: Any, b: Any) -> bool:
    return exact(a) == exact(b)

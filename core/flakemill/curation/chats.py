"""A field of messages: what they say, in any dataset's layout, and the same messages with other texts."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch

Change = Callable[[str, str], str]  # from a text's heading and the text

_MOST_DEPTH = 100
_INSTRUCTING_ROLES = ("system", "developer")
# These say who speaks or which call is meant. Every other key may hold what is said.
_LABELS = {"role", "from", "type", "id", "tool_call_id", "call_id", "name"}
_MEDIA = re.compile("image|audio|video")
_PAYLOAD = re.compile("image|audio|video|data|source|url")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_JSON_ENTRY = re.compile(rf"(?:(?P<key>{_JSON_STRING.pattern})\s*:\s*)?(?P<text>{_JSON_STRING.pattern})")
_KEY_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")


def chats_of(batch: Batch, key: str) -> list[list[Any]] | None:
    """Each record's messages, where a text counts as one. None if the field is text in every record."""
    if batch.arrow_texts(key) is not None:
        return None
    values = batch.values(key)
    if all(issubclass(kind, str) for kind in set(map(type, values))):
        return None
    chats = [[value] if isinstance(value, str) else _listed(value) for value in values]
    for row, chat in enumerate(chats):
        if not isinstance(chat, list) or not all(isinstance(message, str | Mapping) for message in chat):
            raise InvalidTypeError(
                f"{batch.place(row)}: the field {key!r} is {values[row]!r:.40}, not text or a list of "
                "messages. Leave such records out with keep()."
            )
        if _is_too_deep(chat, _MOST_DEPTH):
            raise InvalidValueError(f"{batch.place(row)}: {key!r} is nested more than {_MOST_DEPTH} deep.")
    return chats


def _listed(value: Any) -> Any:
    """pandas makes arrays of lists."""
    return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, tuple) else value


def _is_too_deep(value: Any, room: int) -> bool:
    items = value.values() if isinstance(value, Mapping) else _listed(value)
    if not isinstance(value, Mapping) and not isinstance(items, list):
        return False
    return room == 0 or any(_is_too_deep(item, room - 1) for item in items if not isinstance(item, str))


def said_in(message: Any) -> str:
    """Its content, reasoning and tool calls as one text."""
    if isinstance(message, str):
        return message
    return "\n".join(filter(None, _sayings(message, is_data=False)))


def _sayings(value: Any, is_data: bool) -> Iterator[str]:
    """In data, such as a call's arguments, every key and number counts."""
    value = _listed(value)
    if isinstance(value, str):
        is_escaped = "\\" in value and _is_json(value)
        yield _JSON_STRING.sub(lambda found: f'"{json.loads(found[0])}"', value) if is_escaped else value
    elif isinstance(value, bytes):
        yield hashlib.sha256(value).hexdigest()
    elif isinstance(value, list):
        for item in value:
            yield from _sayings(item, is_data)
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):  # a table may order them otherwise
            item = value[key]
            if is_data or key not in _LABELS or (key == "name" and "arguments" in value):
                holds_data = key == "arguments" or (key == "content" and isinstance(item, Mapping))
                yield from _sayings(item, is_data or holds_data)
    elif is_data and value is not None:
        yield str(value)


def turns(chat: list[Any]) -> list[str]:
    """What each message says, without the instructions, which many chats share."""
    return [said_in(message) for message in chat if not _is_instruction(message)]


def _is_instruction(message: Any) -> bool:
    return isinstance(message, Mapping) and (message.get("role") or message.get("from")) in _INSTRUCTING_ROLES


def texts_in(value: Any) -> list[str]:
    """Every text of a field. One under a key has that key's words before it, as in "phone number: "."""
    texts: list[str] = []

    def note(heading: str, text: str) -> str:
        texts.append(heading + text)
        return text

    _changed(value, note)
    return texts


def with_texts(value: Any, texts: list[str]) -> Any:
    """A copy with these in place of its `texts_in`."""
    coming = iter(texts)
    return _changed(value, lambda heading, _: next(coming).removeprefix(heading))


def _changed(value: Any, change: Change, key: object = None) -> Any:
    if isinstance(value, str):
        if key is not None and _is_json(value):  # it has to stay so, and an escape must not hide an address
            return _JSON_ENTRY.sub(lambda entry: _changed_entry(entry, change), value)
        return change(_heading(key), value)
    if isinstance(value, Mapping):
        is_media = isinstance(kind := value.get("type"), str) and _MEDIA.search(kind)
        media = {key for key in value if is_media and _PAYLOAD.search(str(key))}
        return {key: item if key in media else _changed(item, change, key) for key, item in value.items()}
    items = _listed(value)
    return [_changed(item, change, key) for item in items] if isinstance(items, list) else value


def _heading(key: object) -> str:
    return "" if key is None else " ".join(_KEY_WORD.findall(str(key))) + ": "


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
    return True


def _changed_entry(entry: re.Match[str], change: Change) -> str:
    key, literal = entry["key"] or "", entry["text"]
    between = entry[0][len(key) : -len(literal)]
    new_key = key and _changed_literal(key, "", change)
    return new_key + between + _changed_literal(literal, _heading(key), change)


def _changed_literal(literal: str, heading: str, change: Change) -> str:
    text = json.loads(literal)
    changed = change(heading, text)
    return literal if changed == text else json.dumps(changed, ensure_ascii=literal.isascii())

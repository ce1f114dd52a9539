"""Finds out which special tokens of a prompt its template wrote, so that messages stay text."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import Conversation
from flakemill.tokenizers.engines.added import Span
from flakemill.tokenizers.engines.interface import Engine


def written_by_template(engine: Engine, chat: Conversation, text: str, allow_special: bool) -> list[Span]:
    """Render again with the user's text disguised: special tokens that are still there are the template's."""
    found = _special_spans(engine, text)
    if allow_special or not found:
        return found

    ends = sorted({end for content in engine.special.tokens for end in (content[0], content[-1])})
    to_stand_ins = str.maketrans(dict(zip(ends, _unused_characters(text, len(ends)), strict=True)))
    to_originals = {ord(stand_in): original for original, stand_in in to_stand_ins.items()}
    attempts: list[Callable[[str], str]] = [
        # With no first or last character of any, the user's text cannot even complete a special token.
        lambda part: part.translate(to_stand_ins) if any(map(part.__contains__, ends)) else part,
        # Some templates look for things like "</think>", so then only whole tokens can be disguised.
        lambda part: engine.special.regex.sub(lambda match: match[0].translate(to_stand_ins), part),
    ]
    spelt = [text[start:stop] for start, stop in found]
    for attempt in attempts:
        twin = chat._replace(
            messages=_mapped(chat.messages, attempt), variables=_mapped(chat.variables, attempt)
        )
        if twin == chat:
            return found
        with suppress(InvalidValueError):
            other = twin.render()
            written = _special_spans(engine, other)
            if [other[start:stop] for start, stop in written] == spelt:
                return found
            if other.translate(to_originals) == text:
                return written
    raise InvalidValueError(
        "a message spells a special token that the chat template acts on, so it cannot be kept as text; "
        "remove it from the message, or pass allow_special=True"
    )


def _special_spans(engine: Engine, text: str) -> list[Span]:
    return [(start, stop) for start, stop, token in engine.added.matches(text) if token.special]


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _unused_characters(text: str, count: int) -> list[str]:
    """Private-use characters that are not in `text`."""
    used = set() if text.isascii() else set(text)
    spare: Iterator[str] = (mark for mark in map(chr, range(0xF0000, 0x110000)) if mark not in used)
    if len(markers := list(islice(spare, count))) < count:
        raise InvalidValueError("the messages hold every private-use character; pass allow_special=True")
    return markers

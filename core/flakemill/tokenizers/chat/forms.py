"""The forms in which one chat can be given to a template.

Templates disagree on whether a content is a string or a list of parts, on whether a call's arguments are a
dict or JSON text, on what a turn that only calls has for its content, and on where thinking goes. Given the
wrong form, they fail, print Python's notation, or print nothing.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product

from flakemill.tokenizers.chat.messages import (
    REASONING_KEYS,
    Message,
    function_of,
    part_text,
    speaker,
    with_function,
    with_reasoning,
)
from flakemill.tokenizers.chat.training_flags import is_learnt

Change = Callable[[Message], Message]


def forms(messages: list[Message]) -> Iterator[list[Message]]:
    """First the messages as they are."""
    yield messages
    choices: list[list[Change]] = [  # `dict` changes nothing
        [dict, _thinking_apart, _thinking_as_part],
        [dict, partial(_with_blank, ""), partial(_with_blank, None)],
        [dict, partial(_with_arguments, as_data), partial(_with_arguments, as_json)],
        [dict, _content_as_string, _content_as_parts],
    ]
    seen = [messages]
    for changes in product(*choices):
        form = messages
        for change in changes:
            form = list(map(change, form))
        if form not in seen:
            seen.append(form)
            yield form


def as_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_data(value: object) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def is_text_parts(content: object) -> bool:
    return isinstance(content, list) and None not in map(part_text, content)


def _content_as_string(message: Message) -> Message:
    if is_text_parts(content := message.get("content", "")):
        return message | {"content": "".join(part["text"] for part in content)}
    return message | {"content": as_json(content)} if speaker(message) == "tool" else message


def _content_as_parts(message: Message) -> Message:
    content = message.get("content")
    return message | {"content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


def _with_arguments(change: Callable[[object], object], message: Message) -> Message:
    calls = message.get("tool_calls", ())
    calls = [with_function(call, arguments=change(function_of(call)["arguments"])) for call in calls]
    return message | {"tool_calls": calls} if calls else message


def _with_blank(blank: str | None, message: Message) -> Message:
    return message | {"content": message.get("content") or blank} if "tool_calls" in message else message


def _thinking_apart(message: Message) -> Message:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    thoughts = [part for part in parts if part_text(part, "thinking") and is_learnt(part, "a part")]
    if not thoughts or "reasoning_content" in message:
        return message
    content = [part for part in parts if part not in thoughts] or ""
    return with_reasoning(message | {"content": content}, "".join(part["thinking"] for part in thoughts))


def _thinking_as_part(message: Message) -> Message:
    if "reasoning_content" not in message:
        return message
    parts = [{"type": "thinking", "thinking": message["reasoning_content"]}]
    parts += _content_as_parts(message).get("content", [])
    return {key: value for key, value in message.items() if key not in REASONING_KEYS} | {"content": parts}

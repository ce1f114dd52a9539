"""Gives a template each message in a form that it can write, and reports what it leaves out all the same.

Templates disagree on whether a content is a string or a list of parts, on whether a call's arguments are a
dict or JSON text, and on what a turn that only calls has for its content. Given the wrong form, they fail,
print Python's notation, or print nothing.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from flakemill._warnings import warn
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import OWN_ROLES, Conversation
from flakemill.tokenizers.chat.landmarks import CALL, REASONING, Layout, with_function
from flakemill.tokenizers.chat.messages import Message, function_of, part_text, speaker

AS_GIVEN = object()
_WORD = re.compile(
    r"<[^<>\s]*>|\[[^][\s]*\]|(\w+)"
)  # outside tags, which a template may exchange for its own


class Fault(NamedTuple):
    message: str
    is_fatal: bool = True


def fitted(chat: Conversation) -> Layout:
    layout = _best_layout(chat)
    _warn_of_lost_thinking(layout)
    return layout


def _best_layout(chat: Conversation) -> Layout:
    """The layout of the first form with no fault, or else of the one with the fewest."""
    tried: list[tuple[Layout, list[Fault]]] = []
    errors = []
    for messages in _forms(chat.messages):
        try:
            layout = Layout(chat._replace(messages=messages))
        except InvalidValueError as error:
            errors.append(error)
            continue
        if not (faults := [*_misprinted(layout), *_left_out(layout)]):
            return layout
        tried.append((layout, faults))
    if not tried:
        raise errors[0]
    layout, faults = min(tried, key=lambda pair: (sum(fault.is_fatal for fault in pair[1]), len(pair[1])))
    for fault in faults:
        if fault.is_fatal or chat.template is None:
            advice = "" if chat.template else f"; with no chat template there is only text from {OWN_ROLES}"
            raise InvalidValueError(fault.message + advice)
    for message in dict.fromkeys(fault.message for fault in faults):
        warn(message)
    return layout


def _forms(messages: list[Message]) -> Iterator[list[Message]]:
    yield messages
    seen = [messages]
    for blank, arguments, content in product(
        (AS_GIVEN, "", None), (None, _as_data, _as_json), (None, _as_string, _as_parts)
    ):
        form = [_reformed(message, content, arguments, blank) for message in messages]
        if form not in seen:
            seen.append(form)
            yield form


def _reformed(message: Message, content: Any, arguments: Any, blank: object) -> Message:
    message = dict(message)
    if content and "content" in message:
        message["content"] = content(message)
    if arguments and "tool_calls" in message:
        message["tool_calls"] = [
            with_function(call, arguments=arguments(function_of(call).get("arguments", {})))
            for call in message["tool_calls"]
        ]
    if blank is not AS_GIVEN and "tool_calls" in message and not message.get("content"):
        message["content"] = blank
    return message


def _as_string(message: Message) -> Any:
    content = message["content"]
    if _is_text_parts(content):
        return "".join(part_text(part) or "" for part in content)
    return _as_json(content) if speaker(message) == "tool" else content


def _as_parts(message: Message) -> Any:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_data(value: object) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def _is_text_parts(content: object) -> bool:
    return isinstance(content, list) and None not in map(part_text, content)


def _misprinted(layout: Layout) -> Iterator[Fault]:
    for index, message in enumerate(layout.chat.messages):
        content = message.get("content")
        if isinstance(content, list | dict):
            yield from _misprinted_content(layout, index, content)
        for call in message.get("tool_calls", ()):
            given = function_of(call).get("arguments")
            # JSON text is misprinted if it is quoted once more, and a dict if it is in Python's notation.
            if isinstance(_as_data(given), dict):
                wrong = json.dumps(given, ensure_ascii=False) if isinstance(given, str) else repr(given)
                if wrong != _as_json(given) and wrong in layout.text:
                    yield Fault("the chat template does not write a tool call's arguments as JSON", False)


def _misprinted_content(layout: Layout, index: int, content: Any) -> Iterator[Fault]:
    def prompt_with(other: object) -> str | None:
        messages = list(layout.chat.messages)
        messages[index] = messages[index] | {"content": other}
        with suppress(InvalidValueError):
            return layout.chat._replace(messages=messages).render()
        return None

    is_data = speaker(layout.chat.messages[index]) == "tool" and not _is_text_parts(content)
    values = [content, *(part for part in content if part and isinstance(part, dict))]
    in_python, in_json = set(map(repr, values)), set(map(_as_json, values))
    notations = in_python - in_json if is_data else in_python | in_json
    is_wrong = any(notation in layout.text for notation in notations)
    if is_data:
        is_wrong = is_wrong or (bool(content) and prompt_with(type(content)()) == layout.text)
    elif not _is_text_parts(content):
        texts = [part for part in content if part_text(part) is not None]
        is_wrong = is_wrong or prompt_with(texts) == layout.text
    if is_wrong:
        yield Fault(
            f"messages[{index}]['content'] has a part that is not text, such as an image, which the chat "
            "template cannot write; remove that part",
            not _is_text_parts(content),
        )


def _left_out(layout: Layout) -> Iterator[Fault]:
    messages, markers = layout.chat.messages, list(layout.marked.markers.values())
    present = {marker.message for marker in layout.shown}
    if not present and "content" not in (layout.chat.template or "content"):
        return  # a template that asks for no message's text loses none by mistake
    for first, last in zip(markers[::2], markers[1::2], strict=True):
        if first in layout.shown or last in layout.shown or first.kind == REASONING:
            continue
        message = messages[first.message]
        role = speaker(message)
        if first.kind == CALL:
            yield Fault(
                "the chat template leaves tool calls out of the prompt; use one that writes them", False
            )
        elif first.message not in present and role not in OWN_ROLES:
            yield Fault(
                f"messages[{first.message}] has the role {role!r}, which the chat template leaves out; "
                "give it a role that the template knows"
            )
        else:
            beside = " that also calls a tool" * ("tool_calls" in message)
            yield Fault(f"the chat template leaves out the text of a {role!r} message{beside}", False)


def _warn_of_lost_thinking(layout: Layout) -> None:
    """Templates drop the thinking of earlier answers by design. Some drop the last one's too."""
    index = len(layout.chat.messages) - 1
    message = layout.chat.messages[index]
    own = {marker for marker in layout.marked.markers.values() if marker.message == index}
    if speaker(message) != "assistant" or own <= layout.shown or not own & layout.shown:
        return
    texts = (message.get(key) for key in ("reasoning_content", "content"))
    words = _WORD.findall(" ".join(text for text in texts if isinstance(text, str)))
    lost = set(words) - {""} - set(re.findall(r"\w+", layout.text))
    if len(lost) > 1 and "tool_calls" not in message:  # one word may be markup too
        warn("the chat template leaves out the thinking of the last answer; use one that writes it")

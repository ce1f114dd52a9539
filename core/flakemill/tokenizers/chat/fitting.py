"""Finds the form of a chat that its template writes whole, or says what the template leaves out."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import Conversation
from flakemill.tokenizers.chat.forms import as_data, as_json, forms, is_text_parts
from flakemill.tokenizers.chat.landmarks import Layout
from flakemill.tokenizers.chat.markers import ARGUMENT, CALL, NOBODY, REASONING, Marker
from flakemill.tokenizers.chat.messages import (
    OWN_ROLES,
    THINKING,
    TOOL_KEYS,
    Message,
    function_of,
    part_text,
    speaker,
    words_of,
)


def fitted(chat: Conversation) -> Layout:
    """The layout of the first form that has no fault. The error is that of the form with the fewest."""
    faults_by_form, failures = [], []
    for messages in forms(chat.messages):
        try:
            layout = Layout(chat._replace(messages=messages))
        except InvalidValueError as error:
            failures.append(error)
            continue
        if not (faults := [*_misprinted(layout), *_left_out(layout)]):
            _require_variables(layout)
            return layout
        faults_by_form.append(faults)
    if not faults_by_form:
        raise failures[0]
    advice = "" if chat.template else f"; with no chat template there is only text from {OWN_ROLES}"
    raise InvalidValueError(min(reversed(faults_by_form), key=len)[0] + advice)


def _misprinted(layout: Layout) -> Iterator[str]:
    for index, message in enumerate(layout.chat.messages):
        content = message.get("content")
        if isinstance(content, list | dict) and _is_misprinted(layout, index, content):
            if is_text_parts(content) or all(map(_has_words, content)):
                yield f"the chat template cannot write the parts of messages[{index}]; use one that does"
            else:
                yield (
                    f"messages[{index}]['content'] has a part that is not text, such as an image, which the "
                    "chat template cannot write; remove that part"
                )
    for index, message in enumerate(layout.marked.messages):
        for call in message.get("tool_calls", ()):
            # JSON text is misprinted if it is quoted once more, and a dict if it is in Python's notation.
            given = function_of(call)["arguments"]
            wrong = json.dumps(given, ensure_ascii=False) if isinstance(given, str) else repr(given)
            is_object = isinstance(as_data(layout.marked.split(as_json(given))[0]), dict)
            if is_object and wrong != as_json(given) and any(wrong in probe for probe in layout.probes):
                yield f"the chat template does not write the arguments in messages[{index}] as JSON"


def _has_words(part: object) -> bool:
    return part_text(part) is not None or part_text(part, "thinking") is not None


def _is_same_with(layout: Layout, index: int, message: Message) -> bool:
    messages = list(layout.chat.messages)
    messages[index] = message
    with suppress(InvalidValueError):
        return layout.chat._replace(messages=messages).render() == layout.text
    return False


def _is_misprinted(layout: Layout, index: int, content: Any) -> bool:
    def is_idle(less: object) -> bool:
        return _is_same_with(layout, index, layout.chat.messages[index] | {"content": less})

    is_data = speaker(layout.chat.messages[index]) == "tool" and not is_text_parts(content)
    values = [content, *(part for part in content if part and isinstance(part, dict))]
    in_python, in_json = set(map(repr, values)), set(map(as_json, values))
    if any(notation in layout.text for notation in (in_python - in_json if is_data else in_python | in_json)):
        return True
    if is_data:
        return is_idle(type(content)())
    others = [place for place, part in enumerate(content) if not _has_words(part)]
    return any(is_idle(content[:place] + content[place + 1 :]) for place in others)


def _left_out(layout: Layout) -> Iterator[str]:
    template = layout.chat.template or "messages"
    if "messages" not in words_of(template):
        return  # a template that does not ask for them loses none by mistake
    for index, message in enumerate(layout.chat.messages):
        for key in filter(message.__contains__, TOOL_KEYS):
            if _is_same_with(layout, index, {other: message[other] for other in message if other != key}):
                yield f"the chat template has no place for messages[{index}][{key!r}]; remove it"
    present = {marker.message for marker in layout.shown}
    for first, last in layout.marked.pairs:
        shown = (first in layout.shown) + (last in layout.shown)
        # Markers make a text longer, so a template that cuts long texts may drop one of them alone.
        if shown == 2 or (shown and _is_whole(layout, first)) or _may_be_left_out(layout, first, template):
            continue
        name, message = f"messages[{first.message}]", layout.chat.messages[first.message]
        if first.kind in (CALL, ARGUMENT):
            yield f"the chat template leaves out a tool call of {name}; use one that writes it"
        elif first.kind == REASONING:
            yield f"the chat template leaves out the thinking of {name}; remove it, or use another"
        elif first.message not in present:
            yield (
                f"{name} has the role {speaker(message)!r}, which the chat template leaves out there; "
                "give it a role that the template knows, or join its text to another message"
            )
        else:
            beside = ", which also calls a tool" * ("tool_calls" in message)
            yield (
                f"the chat template leaves out the text {first.words[:40]!r} of {name}{beside}; remove that "
                "text, or use a template that writes it"
            )


def _is_whole(layout: Layout, first: Marker) -> bool:
    return any(marker == first and layout.text[a:b] == first.words for a, b, marker in layout.places())


def _may_be_left_out(layout: Layout, marker: Marker, template: str) -> bool:
    if marker.kind == ARGUMENT:  # a format may call tools by their names alone
        return "arguments" not in words_of(template)
    if marker.kind == REASONING and THINKING.search(template):
        # A model that thinks is not shown its earlier thoughts, in training as in use.
        later = layout.chat.messages[marker.message + 1 :]
        return any(speaker(message) in ("user", "assistant") for message in later)
    return not marker.words


def _require_variables(layout: Layout) -> None:
    """A model must not learn to use tools or documents that it was never shown."""
    for key in ("tools", "documents"):
        if not (given := layout.chat.variables.get(key)):
            continue
        items = given if isinstance(given, list) else [given]
        marked = [layout.marked.each_string(item, NOBODY, key) for item in items]
        variables = layout.chat.variables | {key: marked if items is given else marked[0]}
        try:
            text = layout.chat._replace(variables=variables).render()
        except InvalidValueError:  # so the template does read them
            continue
        shown = {marker for _, marker in layout.marked.split(text)[1]}
        for index, item in enumerate(marked):
            own = {marker for _, marker in layout.marked.split(repr(item))[1]}
            if own and not own & shown:
                raise InvalidValueError(
                    f"the chat template leaves out template_variables[{key!r}][{index}]; use one that writes "
                    f"{key}, or describe them in a message"
                )

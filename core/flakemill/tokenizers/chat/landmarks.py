"""Finds where each text of each message lies in a prompt. The template is probed, never parsed.

The chat is rendered again with a marker at both ends of every text. Markers are digits, which no template
escapes, strips or changes the case of.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from flakemill._sequences import shared_length
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import Conversation
from flakemill.tokenizers.chat.messages import REASONING_FIELDS, Message, function_of, speaker

DIGITS = 9  # of a marker's number
NOBODY = -1  # the message of a marker that is only there for a probe

CONTENT, REASONING, CALL, RESULT = "content", "reasoning", "call", "result"


class Marker(NamedTuple):
    text: str
    message: int
    kind: str
    opens: bool


class Landmark(NamedTuple):
    at: int
    marker: Marker


class Marked:
    """The messages of a chat with their markers."""

    def __init__(self, chat: Conversation) -> None:
        self._prefix, everything = "98888888", repr(chat)
        while self._prefix in everything:
            self._prefix += "8" * len(self._prefix)
        self._pattern = re.compile(f"({self._prefix}[0-9]{{{DIGITS}}})")
        self.markers: dict[str, Marker] = {}
        self.messages = [self._message(index, message) for index, message in enumerate(chat.messages)]

    def around(self, text: str, message: int, kind: str) -> str:
        """The markers go inside the white space, which a template may trim."""
        first, last = (f"{self._prefix}{len(self.markers) + step:0{DIGITS}}" for step in (0, 1))
        self.markers |= {first: Marker(first, message, kind, True), last: Marker(last, message, kind, False)}
        start, core = len(text) - len(text.lstrip()), text.strip()
        return f"{text[:start]}{first}{core}{last}{text[start + len(core) :]}"

    def _message(self, index: int, message: Message) -> Message:
        def mark(value: Any, kind: str) -> Any:
            return _each_text(value, lambda text: self.around(text, index, kind))

        marked = dict(message)
        if message.get("content") or "tool_calls" not in message:
            marked["content"] = mark(message["content"], RESULT if speaker(message) == "tool" else CONTENT)
        marked |= {key: mark(message[key], REASONING) for key in REASONING_FIELDS if key in message}
        if "tool_responses" in message:
            marked["tool_responses"] = mark(message["tool_responses"], RESULT)
        if "tool_calls" in message:
            marked["tool_calls"] = [
                with_function(call, name=mark(function_of(call).get("name", ""), CALL))
                for call in message["tool_calls"]
            ]
        return marked

    def split(self, rendered: str) -> tuple[str, list[Landmark]]:
        """The text without markers, and where in it they were."""
        pieces, landmarks, at = self._pattern.split(rendered), [], 0
        for piece, text in zip(pieces[::2], pieces[1::2], strict=False):
            at += len(piece)
            if text in self.markers:
                landmarks.append(Landmark(at, self.markers[text]))
        return "".join(pieces[::2]), _without_early_names(landmarks)


def _without_early_names(landmarks: list[Landmark]) -> list[Landmark]:
    """Where ids of calls repeat, a template may head a result with the name of a later call."""
    kept, next_result = [], math.inf
    for landmark in reversed(landmarks):
        if landmark.marker.kind == RESULT:
            next_result = landmark.marker.message
        if landmark.marker.kind != CALL or landmark.marker.message <= next_result:
            kept.append(landmark)
    return kept[::-1]


def with_function(call: Message, **changes: Any) -> Message:
    function = function_of(call)
    return call | (changes if function is call else {"function": function | changes})


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Of a part, that is its text alone, as a template reads the rest to see what the part is."""
    if isinstance(value, dict):
        keys = value.keys() & {"text", "thinking"} if isinstance(value.get("type"), str) else value
        return {key: _each_text(item, change) if key in keys else item for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Layout:
    """A chat's prompt, and the landmarks in it, in order."""

    def __init__(self, chat: Conversation) -> None:
        self.chat, self.text, self.marked = chat, chat.render(), Marked(chat)
        self.shown: set[Marker] = set()  # also those whose place cannot be told
        # False if the template acts on what a text says, so that markers make it write something else.
        self.is_exact = False
        with suppress(InvalidValueError):
            text, self.landmarks = self._probe(self.marked.messages)
            self.is_exact = text == self.text
        if not self.is_exact:
            self.shown.clear()
            found = [landmark for index in range(len(chat.messages)) for landmark in self._alone(index)]
            self.landmarks = _without_early_names(sorted(found, key=lambda landmark: landmark.at))

    def _probe(self, messages: list[Message]) -> tuple[str, list[Landmark]]:
        text, landmarks = self.marked.split(self.chat._replace(messages=messages).render())
        self.shown.update(marker for _, marker in landmarks)
        return text, landmarks

    def _alone(self, index: int) -> Iterator[Landmark]:
        """Mark one message. A marker has its place if all before it, or all after it, is as in the prompt."""
        messages = list(self.chat.messages)
        messages[index] = self.marked.messages[index]
        try:
            text, landmarks = self._probe(messages)
        except InvalidValueError:  # so the template does read the message
            self.shown.update(marker for marker in self.marked.markers.values() if marker.message == index)
            return
        same, placed = shared_length(text, self.text), False
        for at, marker in landmarks:
            if at <= same or self.text.endswith(text[at:]):
                yield Landmark(at if at <= same else at + len(self.text) - len(text), marker)
                placed = True
        if landmarks and not placed:  # the message is where its markers first make a difference
            yield Landmark(same, landmarks[0].marker)

"""Puts a marker at both ends of every text of a chat, to see where a template writes it.

Markers are digits, which no template escapes, strips or changes the case of.
"""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from flakemill.tokenizers.chat.conversation import Conversation
from flakemill.tokenizers.chat.messages import (
    THINKING,
    Message,
    function_of,
    part_text,
    speaker,
    with_function,
)
from flakemill.tokenizers.chat.training_flags import is_learnt
from flakemill.tokenizers.engines.added import Span

FIRST_NUMBER = 100_000_000  # so that all markers are of one length
NOBODY = -1  # the message of a marker that is only there for a probe
CONTENT, REASONING, CALL, ARGUMENT, RESULT = "content", "reasoning", "call", "argument", "result"

# Templates cut answers at these, so markers go between them.
THINKING_TAG = re.compile(
    r"(</?[\w:|]{0,16}(?:think|thought)[\w|]{0,16}>|\[/?THINK\]|◁/?think▷|<\|channel>(?:thought)?|<channel\|>)"
)
_CLOSING_TAG = re.compile(r"/|end|<channel", re.IGNORECASE)


class Marker(NamedTuple):
    digits: str
    message: int
    kind: str
    opens: bool
    words: str  # between the two
    margin: str  # the white space and tags beside them, on this marker's side
    is_unlearnt: bool  # though its message may be learnt


class Landmark(NamedTuple):
    at: int
    marker: Marker


class Marked:
    """The messages of a chat with their markers."""

    def __init__(self, chat: Conversation) -> None:
        prefix, everything = "98888888", repr(chat)
        while prefix in everything:
            prefix += "8" * len(prefix)
        self._prefix = prefix
        self._pattern = re.compile(f"({prefix}[0-9]{{{len(str(FIRST_NUMBER))}}})")
        self._markers: dict[str, Marker] = {}
        self.messages = [
            self._message(index, message, chat.unlearnt.get(index, []))
            for index, message in enumerate(chat.messages)
        ]
        markers = list(self._markers.values())
        self.pairs = list(zip(markers[::2], markers[1::2], strict=True))

    def around(
        self, text: str, message: int, kind: str, tags: tuple[str, str] = ("", ""), is_unlearnt: bool = False
    ) -> str:
        """The markers go inside the white space, which a template may trim."""
        start, words = len(text) - len(text.lstrip()), text.strip()
        before, after = text[:start], text[start + len(words) :]
        number = FIRST_NUMBER + len(self._markers)
        first, last = f"{self._prefix}{number}", f"{self._prefix}{number + 1}"
        self._markers[first] = Marker(first, message, kind, True, words, tags[0] + before, is_unlearnt)
        self._markers[last] = Marker(last, message, kind, False, words, after + tags[1], is_unlearnt)
        return f"{before}{first}{words}{last}{after}"

    def each_string(self, value: Any, message: int, kind: str) -> Any:
        """Templates read a "type" to see what a thing is. Data with no strings has its keys marked."""
        count = len(self._markers)

        def marked(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: item if key == "type" else marked(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(marked, value))
            return self.around(value, message, kind) if isinstance(value, str) and value.strip() else value

        value = marked(value)
        if len(self._markers) == count and isinstance(value, dict):
            return {f"{key}{self.around('', message, kind)}": item for key, item in value.items()}
        return value

    def split(self, rendered: str) -> tuple[str, list[Landmark]]:
        """The text without markers, and where in it they were."""
        pieces, landmarks, at = self._pattern.split(rendered), [], 0
        for piece, digits in zip(pieces[::2], pieces[1::2], strict=False):
            at += len(piece)
            if digits in self._markers:
                landmarks.append(Landmark(at, self._markers[digits]))
        return "".join(pieces[::2]), landmarks

    def _message(self, index: int, message: Message, unlearnt: list[Span]) -> Message:
        marked = dict(message)
        if reasoning := message.get("reasoning_content"):
            thinking = self.around(reasoning, index, REASONING)
            marked |= {
                key: thinking for key in message if THINKING.search(str(key)) and message[key] == reasoning
            }
        if message.get("content") or not message.keys() & {"tool_calls", "function_calls"}:
            content = self._content(index, message, unlearnt)
            marked["content"] = content
            if message.get("value") == message["content"]:  # some templates are written for ShareGPT's keys
                marked["value"] = content
        if "tool_responses" in message:
            marked["tool_responses"] = self.each_string(message["tool_responses"], index, RESULT)
        if "function_calls" in message and "tool_calls" not in message:
            marked["function_calls"] = self.each_string(message["function_calls"], index, CALL)
        if "tool_calls" in message:
            marked["tool_calls"] = [self._call(index, call) for call in message["tool_calls"]]
        return marked

    def _call(self, index: int, call: Message) -> Message:
        function = function_of(call)
        name, arguments = self.around(function["name"], index, CALL), function["arguments"]
        if arguments not in ("{}", "null"):  # which templates look out for
            arguments = self.each_string(arguments, index, ARGUMENT)
        return with_function(call, name=name, arguments=arguments)

    def _content(self, index: int, message: Message, unlearnt: list[Span]) -> Any:
        content, role = message["content"], speaker(message)
        kind = RESULT if role == "tool" else CONTENT
        offset = 0

        def marked(text: str) -> str:
            nonlocal offset
            start, offset = offset, offset + len(text)
            if role != "assistant" or not (unlearnt or THINKING_TAG.search(text)):
                return self.around(text, index, kind)
            inner = {edge - start for span in unlearnt for edge in span if start < edge < offset}
            return "".join(
                self._answer(index, text[first:last], any(a <= start + first < b for a, b in unlearnt))
                for first, last in pairwise([0, *sorted(inner), len(text)])
            )

        if isinstance(content, str):
            return marked(content)
        if role == "tool" and not (isinstance(content, list) and any(map(part_text, content))):
            return self.each_string(content, index, kind)
        parts = []
        for part in content:
            if part_text(part) is not None:
                part = part | {"text": marked(part["text"])}
            elif part_text(part, "thinking"):
                # As content, since a template that drops this part may yet write it in another form.
                is_unlearnt = not is_learnt(part, "a part")
                part = part | {"thinking": self.around(part["thinking"], index, kind, ("", ""), is_unlearnt)}
            parts.append(part)
        return parts

    def _answer(self, index: int, text: str, is_unlearnt: bool) -> str:
        pieces = ["", *THINKING_TAG.split(text), ""]
        marked = list(pieces)
        for place in range(1, len(pieces), 2):
            before, words, after = pieces[place - 1 : place + 2]
            if words.strip() or not after:
                kind = REASONING if _CLOSING_TAG.search(after) else CONTENT
                marked[place] = self.around(words, index, kind, (before, after), is_unlearnt)
        return "".join(marked)

"""Finds where each text of each message lies in a prompt. The template is probed, never parsed.

The chat is rendered again with a marker at both ends of every text.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest

from flakemill._sequences import shared_length
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import Conversation
from flakemill.tokenizers.chat.markers import CALL, RESULT, Landmark, Marked, Marker
from flakemill.tokenizers.chat.messages import Message


def _without_early_names(landmarks: list[Landmark]) -> list[Landmark]:
    """Where ids of calls repeat, a template may head a result with the name of a later call."""
    kept, next_result = [], math.inf
    for landmark in reversed(landmarks):
        if landmark.marker.kind == RESULT:
            next_result = landmark.marker.message
        if landmark.marker.kind != CALL or landmark.marker.message <= next_result:
            kept.append(landmark)
    return kept[::-1]


class Layout:
    """A chat's prompt, and the landmarks in it, in order."""

    def __init__(self, chat: Conversation) -> None:
        self.chat, self.text, self.marked = chat, chat.render(), Marked(chat)
        self.probes: list[str] = []  # what the template made of the marked messages
        self.shown: set[Marker] = set()  # also those whose place cannot be told
        # False if the template acts on what a text says, so that markers make it write something else.
        self.is_exact = False
        with suppress(InvalidValueError):
            text, self.landmarks = self._probe(self.marked.messages)
            self.is_exact = text == self.text
        if not self.is_exact:
            self.shown.clear()
            found = [landmark for index in range(len(chat.messages)) for landmark in self._alone(index)]
            self.landmarks = sorted(found, key=lambda landmark: landmark.at)
        self.landmarks = _without_early_names(self.landmarks)

    def _probe(self, messages: list[Message]) -> tuple[str, list[Landmark]]:
        self.probes.append(self.chat._replace(messages=messages).render())
        text, landmarks = self.marked.split(self.probes[-1])
        self.shown.update(marker for _, marker in landmarks)
        return text, landmarks

    def _alone(self, index: int) -> Iterator[Landmark]:
        """Mark one message. A marker has its place if all before it, or all after it, is as in the prompt."""
        messages = list(self.chat.messages)
        messages[index] = self.marked.messages[index]
        try:
            text, landmarks = self._probe(messages)
        except InvalidValueError:  # so the template does read the message
            self.shown.update(end for pair in self.marked.pairs for end in pair if end.message == index)
            return
        same, placed = shared_length(text, self.text), False
        for at, marker in landmarks:
            if at <= same or self.text.endswith(text[at:]):
                yield Landmark(at if at <= same else at + len(self.text) - len(text), marker)
                placed = True
        if landmarks and not placed:  # the message is where its markers first make a difference
            yield Landmark(same, landmarks[0].marker)

    def places(self) -> Iterator[tuple[int, int, Marker]]:
        """Each place of each text, with its opening marker. If one end is not known, its length says."""
        opening, start = {last: first for first, last in self.marked.pairs}, None
        for (at, marker), following in zip_longest(self.landmarks, self.landmarks[1:]):
            if not marker.opens:
                yield max(at - len(marker.words), 0) if start is None else start, at, opening[marker]
                start = None
            elif following and opening.get(following.marker) == marker:
                start = at
            else:
                yield at, at + shared_length(marker.words, self.text[at : at + len(marker.words)]), marker

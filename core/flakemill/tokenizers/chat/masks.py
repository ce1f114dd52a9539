"""Which tokens of a prompt the assistant said. The template is probed with markers, never parsed."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import Conversation, Message, unused_characters
from flakemill.tokenizers.engines.added import Span
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.prompt import Prompt

GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")


def assistant_spans(chat: Conversation, prompt: Prompt) -> list[Span]:
    """The characters of the assistant's content and of what ends each of its turns."""
    opening, closing = unused_characters(prompt, 2)
    if GENERATION_TAG.search(chat.template or ""):
        variables = {**chat.variables, "generation_start": opening, "generation_stop": closing}
        if (
            spans := _between(chat._replace(variables=variables).render(), opening, closing, prompt)
        ) is not None:
            return spans

    turns = [index for index, message in enumerate(chat.messages) if message["role"] == "assistant"]
    if not turns:
        return []
    spans = None
    if all(_is_simple(chat.messages[index]) for index in turns):
        marked = list(chat.messages)
        for index in turns:
            marked[index] = {**marked[index], "content": opening + marked[index]["content"] + closing}
        spans = _between(chat._replace(messages=marked).render(), opening, closing, prompt)
    if spans is None:  # the template trims or rearranges the content, or there is more than content
        spans = list(_one_by_one(chat, prompt, turns, opening))

    # What follows the last message of a conversation cannot be the header of another.
    ended = [*chat.messages[: turns[0]], _saying(chat.messages[turns[0]], opening)]
    ending = chat._replace(messages=ended, add_generation_prompt=False).render().partition(opening)[2]
    return [(start, _end_of_turn(prompt, stop, ending)) for start, stop in spans]


def _is_simple(message: Message) -> bool:
    return message.keys() == {"role", "content"} and isinstance(message["content"], str)


def _saying(message: Message, marker: str) -> Message:
    content: Any = [{"type": "text", "text": marker}] if isinstance(message.get("content"), list) else marker
    names: Message = {key: message[key] for key in ("role", "name") if key in message}
    return {**names, "content": content}


def _between(marked: str, opening: str, closing: str, prompt: str) -> list[Span] | None:
    """Where the markers were, or None if they made the template write something else."""
    parts = re.split(f"{opening}([^{opening}{closing}]*){closing}", marked)
    if "".join(parts) != prompt:
        return None
    ends = list(accumulate(map(len, parts)))
    return list(zip(ends[:-1:2], ends[1::2], strict=True))


def _one_by_one(chat: Conversation, prompt: str, turns: list[int], marker: str) -> Iterator[Span]:
    """Put a marker in place of one turn's content: what that removes from the prompt is the turn."""
    for index in turns:
        messages = [
            *chat.messages[:index],
            _saying(chat.messages[index], marker),
            *chat.messages[index + 1 :],
        ]
        before, *after = chat._replace(messages=messages).render().split(marker)
        if len(after) > 1:
            raise InvalidValueError(f"cannot mask messages[{index}]: the chat template writes it twice")
        if after:
            start = len(_shared_start(before, prompt))
            yield start, len(prompt) - len(_shared_start(after[0][::-1], prompt[start:][::-1]))


def _shared_start(one: str, other: str) -> str:
    if other.startswith(one):
        return one
    return one[: next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(other))]


def _end_of_turn(prompt: Prompt, stop: int, ending: str) -> int:
    """Go on to the first special token of the `ending`, or to its end if it has none."""
    shared = _shared_start(ending, prompt[stop : stop + len(ending)])
    if tokens := prompt.part(stop, stop + len(shared)).written:
        return stop + tokens[0][1]
    return stop + len(shared) - (0 if shared == ending else len(shared.lstrip()))


def token_mask(engine: Engine, prompt: Prompt, ids: list[int], spans: list[Span]) -> list[int]:
    """1 for each token that holds any part of a span.

    Not every engine can say which characters a token came from. So places are measured in the tokens' own
    widths, by encoding the text up to each. That starts two places back: however an engine treats the start
    of a text then cancels out, and the work stays linear.
    """

    def width(start: int, stop: int) -> int:
        part = prompt.part(start, stop)
        return sum(map(engine.width, engine.encode_prompt(part, part.written)))

    measured, anchor, previous = {0: 0}, 0, 0
    for place in sorted({end for span in spans for end in span} - {0}):
        measured[place] = measured[previous] + width(anchor, place) - width(anchor, previous)
        anchor, previous = previous, place

    edges = np.cumsum([0, *map(engine.width, ids)])
    mask = np.zeros(len(ids), np.uint8)
    for start, stop in spans:
        if measured[start] < measured[stop]:
            mask[edges.searchsorted(measured[start], "right") - 1 : edges.searchsorted(measured[stop])] = 1
    return list(mask.tobytes())

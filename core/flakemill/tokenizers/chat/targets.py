"""Which stretches of a prompt are to be learnt."""

import re
from bisect import bisect_right
from contextlib import suppress
from typing import NamedTuple

from flakemill._sequences import shared_length
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.landmarks import Layout
from flakemill.tokenizers.chat.law import breaches
from flakemill.tokenizers.chat.markers import CONTENT, NOBODY, RESULT
from flakemill.tokenizers.chat.messages import Message, speaker
from flakemill.tokenizers.chat.training_flags import is_learnt, without
from flakemill.tokenizers.chat.turn_format import TurnFormat, stand_in, turn_format
from flakemill.tokenizers.chat.turns import Turns, unmaskable
from flakemill.tokenizers.engines.added import Finder, Span

GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")


class Targets(NamedTuple):
    spans: list[Span]
    banned: list[Span]  # text inside an answer that no learnt token may hold
    missing_stop: int | None  # the id that the last answer would end with, if the chat went on


def learnt_spans(layout: Layout, written: list[Span], special: Finder, train_on: str) -> Targets:
    """The template's own `{% generation %}` tags count as far as they keep the law."""
    messages = layout.chat.messages
    answers = [index for index, message in enumerate(messages) if speaker(message) == "assistant"]
    learnt = _learnt_answers(messages, answers[-1 if train_on == "last" else 0 :])
    form = turn_format(layout.chat, special)
    banned = [(start, stop) for start, stop, marker in layout.places() if marker.is_unlearnt]
    holes = _with_margins(layout) if banned else []
    spans = without(_tagged(layout, answers, learnt), holes)
    certain = form if form.has_generation_prompt else form._replace(header="")
    if not spans or any(breaches(layout, certain, spans, learnt)):
        spans = without(list(Turns(layout, written, form).spans(learnt)), holes)
        for breach in breaches(layout, form, spans, learnt):
            raise unmaskable(*breach)
    is_cut_short = form.is_open and len(messages) - 1 in learnt
    is_cut_short = is_cut_short and not (layout.chat.add_generation_prompt or form.trailer)
    return Targets(spans, banned, _next_token(layout, form, special) if is_cut_short else None)


def _learnt_answers(messages: list[Message], answers: list[int]) -> set[int]:
    if not answers:
        raise InvalidValueError(
            "the chat has nothing to learn, as no message has the role 'assistant'; leave it out, or rename "
            f"one of the roles {sorted(set(map(speaker, messages)))}"
        )
    if not (learnt := {index for index in answers if is_learnt(messages[index], f"messages[{index}]")}):
        raise InvalidValueError(
            f"the chat has nothing to learn, as messages[{answers[-1]}] is marked as not to be learnt and no "
            "other answer counts; leave the chat out"
        )
    return learnt


def _with_margins(layout: Layout) -> list[Span]:
    """The unlearnt stretches of answers, each with as much of its own white space as the prompt has."""
    closing, text, spans = dict(layout.marked.pairs), layout.text, []
    for start, stop, marker in layout.places():
        if marker.is_unlearnt:
            before, after = marker.margin, closing[marker].margin
            start -= shared_length(before[::-1], text[max(start - len(before), 0) : start][::-1])
            spans.append((start, stop + shared_length(after, text[stop : stop + len(after)])))
    return spans


def _next_token(layout: Layout, form: TurnFormat, special: Finder) -> int | None:
    """The special token that comes first in the next turn: a question, or the result of a call."""
    chat, ahead = layout.chat, form.stop or ""
    if "tool_calls" in chat.messages[-1]:
        result = stand_in(chat.messages[-1], "-") | {"role": "tool"}
        with suppress(InvalidValueError):
            longer = chat.of([*chat.messages, result]).render()
            ahead = longer[len(layout.text) :] if longer.startswith(layout.text) else ahead
    match = special.regex.match(ahead.lstrip())
    return special.tokens[match[0]].id if match else None


def _tagged(layout: Layout, answers: list[int], learnt: set[int]) -> list[Span]:
    """What the template itself marks as generated in these answers, less any tool's result."""
    chat = layout.chat
    if not GENERATION_TAG.search(chat.template or ""):
        return []
    opening, closing = layout.marked.around("-", NOBODY, CONTENT).split("-")
    variables = chat.variables | {"generation_start": opening, "generation_stop": closing}
    text, ends = layout.marked.split(chat._replace(variables=variables).render())
    if text != layout.text or [marker.opens for _, marker in ends] != [True, False] * (len(ends) // 2):
        return []
    spans = [(first.at, last.at) for first, last in zip(ends[::2], ends[1::2], strict=True)]
    spans = [span for span in spans if _answer_at(layout, span[1], answers) in learnt]
    return without(spans, [(start, stop) for start, stop, marker in layout.places() if marker.kind == RESULT])


def _answer_at(layout: Layout, place: int, answers: list[int]) -> int | None:
    """The answer that is being written at this place, or else the next one."""
    passed = bisect_right(layout.landmarks, place, key=lambda landmark: landmark.at)
    begun = (landmark for landmark in reversed(layout.landmarks[:passed]) if landmark.marker.kind != RESULT)
    latest = next((marker.message for at, marker in begun if at < place or not marker.opens), 0)
    return next((index for index in answers if index >= latest), None)

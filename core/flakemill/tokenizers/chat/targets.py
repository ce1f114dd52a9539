"""Which stretches of a prompt are to be learnt."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from flakemill._warnings import warn
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import OWN_ROLES
from flakemill.tokenizers.chat.landmarks import CONTENT, NOBODY, RESULT, Layout
from flakemill.tokenizers.chat.messages import Message, speaker
from flakemill.tokenizers.chat.turns import Turns
from flakemill.tokenizers.engines.added import Finder, Span

GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
SILENT_ROLES = (*OWN_ROLES, "developer", "tool", "ipython", "function", "observation")


def learnt_spans(layout: Layout, written: list[Span], special: Finder, train_on: str) -> list[Span]:
    messages = layout.chat.messages
    answers = [index for index, message in enumerate(messages) if speaker(message) == "assistant"]
    learnt = {
        index for index in answers[-1 if train_on == "last" else 0 :] if _weight(messages[index], index)
    }
    if (tagged := _tagged(layout)) is not None:
        kept = [span for span in tagged if _answer_at(layout, span[1], answers) in (None, *learnt)]
        return [part for span in kept for part in _without_results(layout, *span)]
    if not answers and (roles := [role for role in map(speaker, messages) if role not in SILENT_ROLES]):
        warn(f"the mask is all 0, as no message has the role 'assistant'; rename {roles[-1]!r} if it is that")
    return list(Turns(layout, written, special).spans(learnt))


def _weight(message: Message, index: int) -> bool:
    if (weight := message.get("weight", 1)) not in (0, 1):
        raise InvalidValueError(f"messages[{index}]['weight'] must be 0 or 1, as a mask is, not {weight!r}")
    return bool(weight)


def _tagged(layout: Layout) -> list[Span] | None:
    """What the template itself marks as generated, if it does."""
    chat = layout.chat
    if not GENERATION_TAG.search(chat.template or ""):
        return None
    opening, closing = layout.marked.around("-", NOBODY, CONTENT).split("-")
    variables = chat.variables | {"generation_start": opening, "generation_stop": closing}
    text, landmarks = layout.marked.split(chat._replace(variables=variables).render())
    if text != layout.text or [marker.opens for _, marker in landmarks] != [True, False] * (
        len(landmarks) // 2
    ):
        return None
    return [(first.at, last.at) for first, last in zip(landmarks[::2], landmarks[1::2], strict=True)]


def _answer_at(layout: Layout, place: int, answers: list[int]) -> int | None:
    """The answer that is being written at this place, or else the next one."""
    passed = bisect_right(layout.landmarks, place, key=lambda landmark: landmark.at)
    begun = (landmark for landmark in reversed(layout.landmarks[:passed]) if landmark.marker.kind != RESULT)
    latest = next((marker.message for at, marker in begun if at < place or not marker.opens), None)
    return None if latest is None else next((index for index in answers if index >= latest), None)


def _without_results(layout: Layout, start: int, stop: int) -> Iterator[Span]:
    for at, marker in layout.landmarks:
        if marker.kind == RESULT and start <= at <= stop:
            if marker.opens:
                yield start, at
            start = at
    yield start, stop

"""The law of a mask: it holds all of the answers to be learnt, and nothing of any other message or header."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from flakemill.tokenizers.chat.landmarks import Layout
from flakemill.tokenizers.chat.markers import CALL, RESULT, Marker
from flakemill.tokenizers.chat.turn_format import TurnFormat
from flakemill.tokenizers.engines.added import Span

Breach = tuple[int, str]  # a message, and what is wrong there


def breaches(layout: Layout, form: TurnFormat, spans: list[Span], learnt: set[int]) -> Iterator[Breach]:
    """`spans` are in order, and do not overlap."""

    def is_wanted(marker: Marker) -> bool:
        return marker.message in learnt and marker.kind != RESULT and not marker.is_unlearnt

    def held(start: int, stop: int) -> int:
        near = spans[max(bisect_right(spans, (start,)) - 1, 0) : bisect_right(spans, (stop,))]
        return sum(max(min(stop, last) - max(start, first), 0) for first, last in near)

    missed = {first for first, _ in layout.marked.pairs if is_wanted(first) and first in layout.shown}
    for start, stop, marker in layout.places():
        if is_wanted(marker):
            missed -= {marker} if held(start, stop) == stop - start else set()
        elif held(start, stop) and marker.kind != CALL:  # a call's name may head another message
            yield marker.message, "the mask would hold its text"
    for marker in sorted(missed):
        if marker.words:
            yield marker.message, "where it lies in the prompt cannot be told"

    # Between the texts of two messages lie the end of one turn and the header of the next.
    edges = [(0, None), *((at, marker) for at, marker in layout.landmarks), (len(layout.text), None)]
    for (start, before), (stop, after) in pairwise(edges):
        owners = [marker.message for marker in (after, before) if marker and marker.message in learnt]
        if not owners or (before and after and before.message == after.message):
            continue
        header = form.header_between(layout.text, start, stop)
        if header is not None and held(header, header + len(form.header)):
            yield owners[0], "the mask would hold the header of an answer"
        question = layout.text.find(form.question_header, start, stop)
        is_question = form.question_header and question >= 0 and not form.is_open
        if is_question and held(question, question + len(form.question_header)) == len(form.question_header):
            yield owners[-1], "the mask would hold the header of a question"

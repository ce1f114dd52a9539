"""Where in a prompt the model speaks: from the end of the generation prompt to the token that it stops with.

Both ends are learnt from the template, by rendering the chat as far as a turn and as far as its end. Such a
shorter prompt need not begin the whole one, as templates rewrite earlier turns, so the two are compared only
from a landmark or a header on.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.landmarks import Layout
from flakemill.tokenizers.chat.markers import ARGUMENT, CALL, CONTENT, NOBODY, RESULT, Landmark
from flakemill.tokenizers.chat.messages import Message, speaker
from flakemill.tokenizers.chat.turn_format import TAG, TurnFormat, before_thinking, shared, stand_in
from flakemill.tokenizers.engines.added import Span

NEARBY_TURNS = 3  # a probe first tries with only so many earlier answers, which keeps long chats linear
NEAREST = 4  # landmarks before a turn, from which its header may be measured


class Turns:
    def __init__(self, layout: Layout, written: list[Span], form: TurnFormat) -> None:
        self._layout, self._chat, self._prompt = layout, layout.chat, layout.text
        self._marked, self._landmarks = layout.marked, layout.landmarks
        self._written, self._format = written, form
        self._turns = [i for i, message in enumerate(self._chat.messages) if speaker(message) == "assistant"]

    def spans(self, learnt: set[int]) -> Iterator[Span]:
        """A turn has more than one span if the template writes a tool's result in the middle of it."""
        runs, begun, floor = list(self._runs()), set(), 0
        for number, (turn, run) in enumerate(runs):
            following, next_run = runs[number + 1] if number + 1 < len(runs) else (NOBODY, None)
            first, last = self._landmarks[run[0]], self._landmarks[run[-1]]
            stop = last.at
            if turn != NOBODY and (turn in learnt or following in learnt):
                stop = self._stop(turn, last, self._landmarks[next_run[0]].at if next_run else None)
            if turn in learnt:
                yield first.at if turn in begun else self._start(turn, run[0], floor), stop
            begun.add(turn)
            floor = stop

    def _runs(self) -> Iterator[tuple[int, list[int]]]:
        """The numbers of neighbouring landmarks of one answer, with its index, or of others, with NOBODY."""
        answers, seen, owners = set(self._turns), set(), {}
        for number, (_, marker) in enumerate(self._landmarks):
            is_own = marker.message in answers and marker.kind != RESULT
            if marker not in seen or not is_own:
                owners[number] = marker.message if is_own else NOBODY
            elif marker.kind == CONTENT:  # whereas a tool's name often comes again, with its result
                raise unmaskable(marker.message, "the chat template writes it twice")
            seen.add(marker)
        return ((turn, list(run)) for turn, run in groupby(owners, owners.__getitem__))

    def _start(self, turn: int, first: int, floor: int) -> int:
        """`floor` is where all that is known to be of earlier messages ends."""
        form, own = self._format, self._landmarks[first].at
        header = form.header_between(self._prompt, floor, own)
        at, asked = self._before(turn, first) or (floor, None)
        ends = [] if asked is None else [self._end_of(asked, at)]
        if header is not None:
            # What comes before the header may be written otherwise once an answer follows it.
            opening = asked[asked.rfind(form.header) :] if asked and form.header in asked else form.opening
            ends.append(self._end_of(opening, header))
        else:
            # With no header to go by, the model is given all that any answer starts with, but for spacing.
            filler = stand_in(self._chat.messages[turn], self._marked.around("", NOBODY, CONTENT))
            at, usual = self._before(turn, first, filler) or (floor, None)
            if usual is not None and (asked is None or usual.rstrip() != asked.rstrip()):
                ends.append(self._end_of(before_thinking(usual), at))
        if not ends:
            raise unmaskable(turn, "the chat template writes no generation prompt for it")
        return min(max(floor, *ends), own)

    def _before(self, turn: int, first: int, filler: Message | None = None) -> tuple[int, str] | None:
        """A landmark's place, and what follows it to the end of the generation prompt, or up to `filler`."""
        # The nearest may belong to something that the shorter prompt lacks.
        anchors: list[Landmark | None] = [*reversed(self._landmarks[max(first - NEAREST, 0) : first])]
        for anchor in anchors or [None]:
            if (found := self._after(anchor, turn, filler, add_generation_prompt=not filler)) is not None:
                return anchor.at if anchor else 0, found
        return None

    def _end_of(self, given: str, at: int) -> int:
        """Only a whole generation prompt opens or skips the thinking for the model."""
        length = shared(given, self._prompt, at)
        return at + (length if length == len(given) else len(before_thinking(given[:length])))

    def _stop(self, turn: int, anchor: Landmark, limit: int | None) -> int:
        """`limit` is where the next text of another message starts."""
        prompt, at, form = self._prompt, anchor.at, self._format
        end = len(prompt) if limit is None else limit
        tokens = self._written[bisect_left(self._written, (at,)) : bisect_left(self._written, (end,))]
        if (closing := self._after(anchor, turn + 1)) is None:
            # The template cannot end with this turn, so it writes the turn together with what follows.
            if not tokens:
                raise unmaskable(turn, "no special token parts it from what follows")
            closing = prompt[at : tokens[-1][1]]
        closing = closing.removesuffix(form.trailer)
        length = shared(closing, prompt, at)
        reach = min(at + length, end)
        for start, after in tokens:
            if prompt[start:after] == form.stop and start <= reach:
                return after
        rest = closing[length:].lstrip()
        if not (rest or form.is_open):
            return reach
        # Earlier turns end with another token than the last, or the model stops at the next turn's header.
        ahead = end - len(prompt[reach:end].lstrip())
        if not (form.header and prompt.startswith(form.header, ahead)):
            if token := next((span for span in tokens if span[0] == ahead), None):
                return token[1]
            if rest and (tag := TAG.match(prompt, ahead, end)):
                return tag.end()
        is_closed = reach == end or any(after == reach for _, after in tokens)
        if rest and not is_closed and (anchor.marker.opens or anchor.marker.kind in (CALL, ARGUMENT)):
            # A call may gain an id, say, once its result follows.
            if stop := next((after for start, after in tokens if prompt[start:after] == form.stop), None):
                return stop
            raise unmaskable(turn, "the chat template writes it otherwise when more follows")
        return reach

    def _after(
        self,
        anchor: Landmark | None,
        count: int,
        filler: Message | None = None,
        *,
        add_generation_prompt: bool = False,
    ) -> str | None:
        """What follows `anchor` in the prompt of the first `count` messages, up to a `filler` after them."""
        at, found = anchor.at if anchor else 0, None
        # Where a tool's name is repeated, a turn ends after the first, and the next starts after the last.
        which = -1 if filler or add_generation_prompt else 0
        for messages in self._histories(count, anchor):
            chat = self._chat.of([*messages, filler] if filler else messages, add_generation_prompt)
            try:
                text, landmarks = self._marked.split(chat.render())
            except InvalidValueError:
                continue
            starts = [place for place, marker in landmarks if anchor and marker == anchor.marker]
            stops = (
                [place for place, marker in landmarks if marker.message == NOBODY] if filler else [len(text)]
            )
            if stops and starts:
                found = text[starts[which] : stops[0]]
                if self._prompt.startswith(found, at):
                    break
            elif stops and text[:at] == self._prompt[:at]:
                return text[at : stops[0]]
        return found

    def _histories(self, count: int, anchor: Landmark | None) -> Iterator[list[Message]]:
        """Ways to give the first `count` messages, in the order to try them."""
        marked, earlier = self._marked.messages, bisect_left(self._turns, count)
        if not self._layout.is_exact or anchor is None:
            yield self._chat.messages[:count]
        elif earlier > NEARBY_TURNS:
            yield marked[: self._turns[0]] + marked[self._turns[earlier - NEARBY_TURNS] : count]
        yield marked[:count]


def unmaskable(turn: int, reason: str) -> InvalidValueError:
    return InvalidValueError(
        f"cannot mask messages[{turn}]: {reason}; pass a chat_template= that puts what the model writes "
        "between {% generation %} and {% endgeneration %}"
    )

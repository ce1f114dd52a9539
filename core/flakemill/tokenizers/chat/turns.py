"""Where in a prompt the model speaks: from the end of the generation prompt to the token that it stops with.

Both ends are learnt from the template, by rendering the chat as far as a turn and as far as its end. Such a
shorter prompt need not begin the whole one, as templates rewrite earlier turns, so the two are compared only
from a landmark on.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby

from flakemill._sequences import shared_length
from flakemill._warnings import warn
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.landmarks import CALL, CONTENT, NOBODY, RESULT, Landmark, Layout
from flakemill.tokenizers.chat.messages import Message, speaker
from flakemill.tokenizers.engines.added import Finder, Span

NEARBY_TURNS = 3  # a probe first tries with only so many earlier answers, which keeps long chats linear
NEAREST = 4  # landmarks before a turn, from which its header may be measured
# A tag or a word. Two texts that part inside one of these do not share its beginning.
_UNIT = re.compile(r"<[^<>\s]*>|\[[^][\s]*\]|\w+")


class Turns:
    def __init__(self, layout: Layout, written: list[Span], special: Finder) -> None:
        self._layout, self._chat, self._prompt, self._special = layout, layout.chat, layout.text, special
        self._written = written
        self._marked, self._landmarks = layout.marked, layout.landmarks
        self._turns = [i for i, message in enumerate(self._chat.messages) if speaker(message) == "assistant"]

    def spans(self, learnt: set[int]) -> Iterator[Span]:
        """A turn has more than one span if the template writes a tool's result in the middle of it."""
        runs, begun = list(self._runs()), set()
        for number, (turn, run) in enumerate(runs):
            if turn in learnt:
                start = self._landmarks[run[0]].at if turn in begun else self._start(turn, run[0])
                limit = self._landmarks[runs[number + 1][1][0]].at if number + 1 < len(runs) else None
                begun.add(turn)
                yield start, self._stop(turn, self._landmarks[run[-1]], limit)
        marked = {marker.message for marker in self._marked.markers.values()}
        if lost := learnt - begun - (marked - {marker.message for marker in self._layout.shown}):
            raise _unknowable(min(lost), "where it lies in the prompt cannot be told")

    def _runs(self) -> Iterator[tuple[int, list[int]]]:
        """The numbers of neighbouring landmarks of one answer, with its index, or of others, with -1."""
        answers, seen, owners = set(self._turns), set(), {}
        for number, (_, marker) in enumerate(self._landmarks):
            is_own = marker.message in answers and marker.kind != RESULT
            if marker not in seen or not is_own:
                owners[number] = marker.message if is_own else -1
            elif marker.kind == CONTENT:  # whereas a tool's name often comes again, with its result
                raise _unknowable(marker.message, "the chat template writes it twice")
            seen.add(marker)
        return ((turn, list(run)) for turn, run in groupby(owners, owners.__getitem__))

    def _start(self, turn: int, first: int) -> int:
        own = self._landmarks[first]
        # The nearest may belong to something that the shorter prompt lacks.
        anchors: list[Landmark | None] = [*reversed(self._landmarks[max(first - NEAREST, 0) : first])]
        for anchor in anchors or [None]:
            at = anchor.at if anchor else 0
            if (header := self._header(turn, anchor)) is not None:
                shared = self._shared(header, at)
                # Only a whole generation prompt, which may open the thinking, reaches into the turn.
                return at + shared if shared == len(header) else min(at + shared, own.at)
        raise _unknowable(turn, "the chat template writes no generation prompt for it")

    def _header(self, turn: int, anchor: Landmark | None) -> str | None:
        """What lies between the anchor and the first thing that the model writes."""
        asked = self._after(anchor, turn, add_generation_prompt=True)
        if asked is not None and self._has_generation_prompt:
            return asked
        # Without a generation prompt, the header is whatever any answer starts with, apart from mere spacing.
        filler = self._plain_message(turn)
        header = self._after(anchor, turn, filler)
        return (
            asked if header is None or (asked is not None and header.rstrip() == asked.rstrip()) else header
        )

    @cached_property
    def _has_generation_prompt(self) -> bool:
        history = self._chat.messages[: next((turn for turn in self._turns if turn), 0)]
        with suppress(InvalidValueError):
            return self._chat.of(history, True).render() != self._chat.of(history).render()
        return False

    def _stop(self, turn: int, anchor: Landmark, limit: int | None) -> int:
        """`limit` is where the next text of another message starts."""
        prompt, at = self._prompt, anchor.at
        end = len(prompt) if limit is None else limit
        tokens = self._written[bisect_left(self._written, (at,)) : bisect_left(self._written, (end,))]
        stop, trailer, is_open = self._ending
        if (closing := self._after(anchor, turn + 1)) is None:
            # The template cannot end with this turn, so it writes the turn together with what follows.
            if not tokens:
                raise _unknowable(turn, "no special token parts it from what follows")
            closing = prompt[at : tokens[-1][1]]
        closing = closing.removesuffix(trailer)
        shared = self._shared(closing, at)
        reach = min(at + shared, end)
        for start, after in tokens:
            if prompt[start:after] == stop and start <= reach:
                return after
        rest = closing[shared:].lstrip()
        if not (rest or is_open):
            return reach
        # Earlier turns end with another token than the last, or the model stops at the next turn's header.
        following = next((span for span in tokens if span[0] >= reach), None)
        if following and not prompt[reach : following[0]].strip():
            return following[1]
        is_closed = reach == end or any(after == reach for _, after in tokens)
        if rest and not is_closed and (anchor.marker.opens or anchor.marker.kind == CALL):
            raise _unknowable(turn, "the chat template writes it otherwise when more follows")
        if is_open and reach == len(prompt):
            warn(
                "the chat template writes nothing after the last answer, so the model is not taught to stop "
                "there; if it stops at the next turn's header, end the chat with an empty user message"
            )
        return reach

    @cached_property
    def _ending(self) -> tuple[str | None, str, bool]:
        """How an answer in words ends: its stop token, what trails that at the end, and if nothing does."""
        first = next((turn for turn in self._turns if turn), self._turns[0])
        answer, question = self._plain_message(first), self._plain_message(first) | {"role": "user"}
        last, middle = (self._ending_of(first, more) for more in ([answer], [answer, question]))
        if last is None:
            return None, "", False
        common = shared_length(last, last if middle is None else middle)
        tokens = list(self._special.matches(last))
        # Some formats close the text with one token and the turn with the next.
        eos = self._chat.tokens.get("eos_token")
        stops = [match for match in tokens if match[1] <= common and match[2].content == eos] or tokens
        return (stops[0][2].content, last[stops[0][1] :], False) if stops else (None, "", not last)

    def _ending_of(self, turn: int, more: list[Message]) -> str | None:
        with suppress(InvalidValueError):
            text, landmarks = self._marked.split(self._chat.of(self._chat.messages[:turn] + more).render())
            if len(landmarks) > 1:
                return text[landmarks[1].at : landmarks[2].at if len(landmarks) > 2 else None]
        return None

    def _plain_message(self, turn: int) -> Message:
        """An answer of nothing but markers, to stand in for a turn."""
        message, text = self._chat.messages[turn], self._marked.around("", NOBODY, CONTENT)
        content = [{"type": "text", "text": text}] if isinstance(message.get("content"), list) else text
        return {key: message[key] for key in ("role", "name") if key in message} | {"content": content}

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

    def _shared(self, text: str, at: int) -> int:
        """How much of `text` the prompt has at this place."""
        ahead = self._prompt[at : at + len(text)]
        if ahead == text:
            return len(text)
        length = shared_length(text, ahead)
        units = (unit.span() for unit in _UNIT.finditer(text))
        return next((start for start, stop in units if start < length < stop), length)


def _unknowable(turn: int, reason: str) -> InvalidValueError:
    return InvalidValueError(
        f"cannot mask messages[{turn}]: {reason}; pass a chat_template= that puts what the model writes "
        "between {% generation %} and {% endgeneration %}"
    )

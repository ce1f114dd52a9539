"""How a template opens and closes an answer, as seen in its prompts for the plainest of chats."""

import json
import re
from functools import lru_cache
from typing import NamedTuple

from flakemill._sequences import shared_length
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import Conversation
from flakemill.tokenizers.chat.markers import THINKING_TAG
from flakemill.tokenizers.chat.messages import Message, speaker
from flakemill.tokenizers.engines.added import Finder

TAG = re.compile(r"<[^<>\s]*>|\[[^][\s]*\]")
_UNIT = re.compile(TAG.pattern + r"|\w+")
_TEXT = "9777777779"  # of each message of the plain chat


class TurnFormat(NamedTuple):
    header: str = ""  # with which every answer to a question starts
    opening: str = ""  # the header, and what the model is given after it
    stop: str | None = None  # the special token that ends an answer
    trailer: str = ""  # what follows the last answer and is no part of it
    is_open: bool = False  # an answer ends only once the next turn begins, so `stop` is written with that
    question_header: str = ""
    has_generation_prompt: bool = False  # without one, the header is whatever an answer starts with

    def header_between(self, text: str, start: int, stop: int) -> int | None:
        """The first, as an answer may repeat it. But a preamble of the template's own may spell it too."""
        at = (text.find if start else text.rfind)(self.header, start, stop)
        return at if self.header and at >= 0 else None


def shared(text: str, other: str, at: int = 0) -> int:
    """How much of `text` the other has at this place. A tag or a word is shared whole, or not at all."""
    ahead = other[at : at + len(text)]
    if ahead == text:
        return len(text)
    length = shared_length(text, ahead)
    units = (unit.span() for unit in _UNIT.finditer(text))
    return next((start for start, stop in units if start < length < stop), length)


def before_thinking(text: str) -> str:
    """Without the tags of thinking at its end."""
    pieces = THINKING_TAG.split(text)
    while len(pieces) > 1 and not pieces[-1].strip():
        del pieces[-2:]
    return "".join(pieces)


def stand_in(message: Message, text: str) -> Message:
    """A message with this one's role and form of content."""
    content = [{"type": "text", "text": text}] if isinstance(message.get("content"), list) else text
    return {key: message[key] for key in ("role", "name") if key in message} | {"content": content}


def turn_format(chat: Conversation, special: Finder) -> TurnFormat:
    answer = next(message for message in chat.messages if speaker(message) == "assistant")
    question = next((each for each in chat.messages if speaker(each) == "user"), answer | {"role": "user"})
    opening = [message for message in chat.messages[:1] if speaker(message) == "system"]
    messages = [stand_in(message, _TEXT) for message in (question, answer, question)]
    plain = chat.of([stand_in(message, "-") for message in opening] + messages)._replace(unlearnt={})
    return _probed(json.dumps(plain), special)


@lru_cache(64)
def _probed(plain: str, special: Finder) -> TurnFormat:
    chat = Conversation(*json.loads(plain))

    def gaps(count: int, add_generation_prompt: bool = False) -> list[str] | None:
        """What lies around the texts, in the prompt for so many turns."""
        messages = chat.messages[: len(chat.messages) - 3 + count]
        try:
            found = chat.of(messages, add_generation_prompt).render().split(_TEXT)
        except InvalidValueError:
            return None
        return found if len(found) == count + 1 else None

    if (two := gaps(2)) is None:
        return TurnFormat()
    lead, to_answer, last = two
    to_question = (gaps(3) or two)[2]
    bare, asked = ((gaps(1, asks) or [""])[-1] for asks in (False, True))
    stop, trailer = _ending(lead, last, to_question, bare, chat.tokens.get("eos_token"), special)

    # Some templates write the generation prompt whether or not they are asked to, and some have none.
    given = asked[shared(asked, bare) :]
    is_asked = bool(given.strip())
    if not is_asked:
        given = to_answer[shared(bare, to_answer) :]
        if bare.endswith(trailer) and _header(trailer, to_answer):
            given, is_asked = trailer, True
        elif not THINKING_TAG.split(given)[0].strip():
            given = bare[shared(to_answer, to_question) :]
    question_header = to_question[shared(last.removesuffix(trailer), to_question) :].strip()
    is_open = not last.removesuffix(trailer)
    if is_open and (match := special.regex.match(question_header)):
        stop = match[0]
    header = _header(given, to_answer)
    return TurnFormat(header, given.lstrip(), stop, trailer, is_open, question_header, is_asked)


def _header(generation_prompt: str, to_answer: str) -> str:
    """As much of a generation prompt as a finished answer has, short of any thinking."""
    wanted = THINKING_TAG.split(generation_prompt)[0].strip()
    length = max((shared(wanted, to_answer, at) for at in range(len(to_answer))), default=0)
    return wanted[:length].rstrip()


def _ending(
    lead: str, last: str, to_question: str, bare: str, eos: str | None, special: Finder
) -> tuple[str | None, str]:
    """The stop token and the trailer.

    `lead` precedes the first question. The others follow a last answer, an earlier one and a last question.
    """
    common = shared(last, to_question)
    tokens = [(token.content, stop) for _, stop, token in special.matches(last)]
    # Some formats close the text with one token and the turn with the next. A token that comes before
    # any turn has closed opens one.
    openers = lead.partition(special.first(bare) or _TEXT)[0]
    always = [(name, stop) for name, stop in reversed(tokens) if stop <= common]
    closers = [token for token in always if token[0] == eos]
    closers += [token for token in always if token[0] not in openers]
    # What a last question ends with too, and an earlier answer does not, comes after the turn.
    line = last.rfind("\n", 0, common) + 1 or common
    if not closers and last[common:].strip() and bare.endswith(last[line:]):
        tokens = [token for token in tokens if token[1] <= line]
        if not tokens:
            return None, last[line:]
    return next(((name, last[stop:]) for name, stop in closers + tokens), (None, ""))

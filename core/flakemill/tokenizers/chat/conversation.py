"""Turns messages into a prompt, and finds out which of its special tokens the template wrote."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

from flakemill._arguments import checked_text
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.tokenizers.engines.added import Span
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.files.config import token_names
from flakemill.tokenizers.files.spec import Settings
from flakemill.tokenizers.prompt import Prompt

Message = dict[str, Any]

ROLES = ("system", "user", "assistant")
MAX_DEPTH = 100


class Conversation(NamedTuple):
    """All that goes into a prompt. `messages` and `variables` are the user's, and `tokens` the model's."""

    template: str | None
    messages: list[Message]
    variables: dict[str, Any]
    tokens: dict[str, str]
    add_generation_prompt: bool

    def render(self) -> str:
        if self.template is None:
            turns = "".join(f"<|{message['role']}|>\n{message['content']}\n" for message in self.messages)
            return turns + ("<|assistant|>\n" if self.add_generation_prompt else "")

        from flakemill.tokenizers.chat import templates

        given = {"messages": self.messages, "add_generation_prompt": self.add_generation_prompt}
        defaults = {"tools": None, "documents": None}
        return templates.render(self.template, {**defaults, **self.tokens, **self.variables, **given})


def conversation(
    engine: Engine,
    settings: Settings,
    messages: Any,
    variables: Mapping[str, Any],
    add_generation_prompt: bool,
) -> Conversation:
    messages = _plain(messages, "messages")
    if not isinstance(messages, list):
        raise InvalidTypeError(f"messages must be a list of dicts, not {type(messages).__name__}")
    if not messages:
        raise InvalidValueError("messages is empty")
    own_format = settings.chat_template is None
    checked = [_checked(message, f"messages[{index}]", own_format) for index, message in enumerate(messages)]
    if not isinstance(variables, Mapping):
        raise InvalidTypeError(f"template_variables must be a dict, not {type(variables).__name__}")
    if variables and own_format:
        raise InvalidValueError("template_variables would be ignored: this tokenizer has no chat template")
    tokens = {key: name for key, name in token_names(settings, engine).items() if name is not None}
    plain_variables = _plain(variables, "template_variables")
    return Conversation(settings.chat_template, checked, plain_variables, tokens, bool(add_generation_prompt))


def _plain(value: Any, name: str, depth: int = 0) -> Any:
    """A copy made of JSON's types alone, so that a template can reach no method of the caller's objects."""
    if depth > MAX_DEPTH:
        raise InvalidValueError(f"{name[:40]}... is nested more than {MAX_DEPTH} deep")
    if isinstance(value, str):
        return str.__str__(checked_text(value, name))
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {
            _plain(key, name, depth + 1): _plain(item, f"{name}[{key!r}]", depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(item, f"{name}[{index}]", depth + 1) for index, item in enumerate(value)]
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):  # what pandas makes of a list or a number
        return _plain(value.tolist(), name, depth + 1)
    raise InvalidTypeError(f"{name} must be text, a number, a list or a dict, not {type(value).__name__}")


def _checked(message: object, name: str, own_format: bool) -> Message:
    if not isinstance(message, dict):
        raise InvalidTypeError(
            f"{name} must be a dict with a role and a content, not {type(message).__name__}"
        )
    # A table gives every message every key that any message has.
    message = {key: value for key, value in message.items() if value is not None}
    if "role" not in message or not ("content" in message or message.get("tool_calls")):
        raise InvalidValueError(f"{name} needs a 'role' and a 'content'; it has values for {list(message)}")
    role, content = checked_text(message["role"], f"{name}['role']"), message.get("content", [])
    if own_format and (role not in ROLES or message.get("tool_calls")):
        what = "tool calls" if role in ROLES else f"the role {role!r}"
        raise InvalidValueError(f"{name} has {what}; with no chat template there is only text from {ROLES}")
    if own_format or not isinstance(content, list):
        checked_text(content, f"{name}['content']")
    return message


def prompt(engine: Engine, chat: Conversation, allow_special: bool) -> Prompt:
    """Render again with the user's text disguised: special tokens that are still there are the template's."""
    text = checked_text(chat.render(), "the prompt")
    found = _special_spans(engine, text)
    if allow_special or not found:
        return Prompt.of(text, found)

    ends = sorted({end for content in engine.special.tokens for end in (content[0], content[-1])})
    disguise = str.maketrans(dict(zip(ends, unused_characters(text, len(ends)), strict=True)))
    reveal = {ord(stand_in): original for original, stand_in in disguise.items()}
    attempts: list[Callable[[str], str]] = [
        # With no first or last character of any, the user's text cannot even complete a special token.
        lambda part: part.translate(disguise),
        # Some templates look for things like "</think>", so then only whole tokens can be disguised.
        lambda part: engine.special.regex.sub(lambda match: match[0].translate(disguise), part),
    ]
    spelt = [text[start:stop] for start, stop in found]
    for attempt in attempts:
        twin = chat._replace(
            messages=_mapped(chat.messages, attempt), variables=_mapped(chat.variables, attempt)
        )
        if twin == chat:
            return Prompt.of(text, found)
        with suppress(InvalidValueError):
            other = twin.render()
            written = _special_spans(engine, other)
            if [other[start:stop] for start, stop in written] == spelt:
                return Prompt.of(text, found)
            if other.translate(reveal) == text:
                return Prompt.of(text, written)
    raise InvalidValueError(
        "a message spells a special token that the chat template acts on, so it cannot be kept as text; "
        "remove it from the message, or pass allow_special=True"
    )


def _special_spans(engine: Engine, text: str) -> list[Span]:
    return [(start, stop) for start, stop, token in engine.added.matches(text) if token.special]


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def unused_characters(text: str, count: int) -> list[str]:
    """Private-use characters that are not in `text`, to serve as markers."""
    used = set() if text.isascii() else set(text)
    spare: Iterator[str] = (mark for mark in map(chr, range(0xF0000, 0x110000)) if mark not in used)
    if len(markers := list(islice(spare, count))) < count:
        raise InvalidValueError("the messages hold every private-use character; pass allow_special=True")
    return markers

"""Chats as datasets store them, made into the messages and variables that templates expect."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from flakemill._arguments import checked_text
from flakemill._warnings import warn
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.tokenizers.chat.plain_data import from_json, is_null, plain, without_nulls
from flakemill.tokenizers.chat.training_flags import is_learnt

Message = dict[str, Any]

OWN_ROLES = ("system", "user", "assistant")
OTHER_NAMES = {"human": "user", "gpt": "assistant", "model": "assistant"}
SHAREGPT_ROLES = OTHER_NAMES | {"observation": "tool"}
SHAREGPT_ROLES |= dict.fromkeys(["chatgpt", "bard", "bing"], "assistant")
# The keys under which datasets keep one thing. Templates know it by the first.
CONTENT_KEYS = ("content", "value", "text", "parts", "refusal")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
CALL_KEYS = ("tool_calls", "tool_call", "function_calls", "function_call")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
# Only some templates look for these in a message.
TOOL_KEYS = ("tool_responses", "tool_plan", "tools", "functions")
LABEL_KEYS = ("role", "from", "name", "id", "tool_call_id", "type")
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
REASONING_PARTS = ("thinking", "reasoning")
THINKING = re.compile("think|thought|reasoning", re.IGNORECASE)


def speaker(message: Message) -> str:
    """The role under its usual name."""
    return str(OTHER_NAMES.get(message["role"], message["role"]))


def function_of(call: Message) -> Message:
    """The dict with a tool call's name and arguments."""
    return call["function"] if isinstance(call.get("function"), dict) else call


def with_function(call: Message, **changes: Any) -> Message:
    function = function_of(call)
    return call | (changes if function is call else {"function": function | changes})


def part_text(part: object, kind: str = "text") -> str | None:
    """The words of a checked message's part, if it is of this kind: "text" or "thinking"."""
    return part[kind] if isinstance(part, dict) and part.get("type") == kind else None


def with_reasoning(message: Message, reasoning: str) -> Message:
    """Templates differ in the name under which they look for it."""
    return message | dict.fromkeys(REASONING_KEYS, reasoning)


@lru_cache(16)
def words_of(template: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", template))


def checked_variables(variables: Any) -> dict[str, Any]:
    if not isinstance(variables, Mapping):
        raise InvalidTypeError(f"template_variables must be a dict, not {type(variables).__name__}")
    checked: dict[str, Any] = plain(variables, "template_variables")
    if tools := checked.pop("tools", None):
        tools = from_json(tools, "template_variables['tools']")
        checked |= {"tools": without_nulls(tools, keep="default")} if tools else {}
    return checked


def checked_messages(messages: Any, template: str) -> list[Message]:
    messages = plain(messages, "messages")
    if not isinstance(messages, list):
        raise InvalidTypeError(f"messages must be a list of dicts, not {type(messages).__name__}")
    if not messages:
        raise InvalidValueError("messages is empty")
    for index, message in enumerate(messages):
        if not isinstance(message, dict):
            raise InvalidTypeError(
                f"messages[{index}] must be a dict with a role and a content, not {type(message).__name__}"
            )
    # A table gives every message every key that any has, and every call the arguments of all the others.
    from_table = all(message.keys() == messages[0].keys() for message in messages)
    return [_checked(each, f"messages[{index}]", template, from_table) for index, each in enumerate(messages)]


def _checked(given: Message, name: str, template: str, from_table: bool) -> Message:
    if len(given) == 2 and given.get("role") in OWN_ROLES and isinstance(given.get("content"), str):
        return given  # as nearly all are
    message = {key: value for key, value in given.items() if not (is_null(value) or value in ("", [], {}))}
    role = _role(message, name, template)
    content = _one_of(message, CONTENT_KEYS, name)
    calls = _one_of(message, CALL_KEYS, name)
    if role == "tool" and given.get("content") in ([], {}):
        content = content or str(given["content"])  # that nothing was found is a result too
    if role == "function_call":
        role, content, calls = "assistant", None, content
    if isinstance(content, list) and (role != "tool" or "parts" in message or all(map(_is_part, content))):
        parts = [_checked_part(part, f"{name}['content'][{index}]") for index, part in enumerate(content)]
        calls = calls or [part["value"] for part in parts if _is_call(part)]
        content = [part for part in parts if not (_is_call(part) and part["value"] in calls)]
        content = "" if all(part_text(part) == "" for part in content) else content
    elif content is not None and not (isinstance(content, list | dict) and role == "tool"):
        checked_text(content, f"{name}['content']")

    # The original keys stay, since some templates are written for them.
    checked = {key: given[key] for key in given if key in message or key == "content"} | {"role": role}
    checked["content"] = content or ""
    checked.pop("tool_calls", None)
    if calls := _checked_calls(calls, f"{name}['tool_calls']", template, message, from_table):
        checked["tool_calls"] = calls
        if content is None and is_null(given.get("content")):
            del checked["content"]
    if (reasoning := _reasoning(message, name)) is not None:
        checked = with_reasoning(checked, reasoning)
    if not (content or calls or reasoning or message.keys() & {*CALL_KEYS, *TOOL_KEYS}):
        _require_emptiness(given, name)
    return checked


def _one_of(values: Message, keys: tuple[str, ...], name: str) -> Any:
    """What stands under any of these keys. Beside the first, a number or a flag is mere metadata."""
    found = [key for key in keys if isinstance(values.get(key), str | list | dict) and values[key]]
    if others := [key for key in found if values[key] != values[found[0]]]:
        raise InvalidValueError(f"{name} has both {found[0]!r} and {others[0]!r}; keep one, or join them")
    return values[found[0]] if found else values.get(keys[0])


def _require_emptiness(message: Message, name: str) -> None:
    """A message in which we found nothing has to be meant so."""
    others = [key for key, value in message.items() if value and isinstance(value, str | list | dict)]
    if others := [key for key in others if key not in (*LABEL_KEYS, *CALL_KEYS)]:
        raise InvalidValueError(
            f"{name} is empty but for {others}; rename the key of its text to 'content', or remove "
            "those keys if it is meant to be empty"
        )
    if all(is_null(message.get(key)) for key in CONTENT_KEYS):
        raise InvalidValueError(f"{name} needs a 'content'")


def _role(message: Message, name: str, template: str) -> str:
    if "role" not in message:
        if "from" not in message:
            raise InvalidValueError(f"{name} needs a 'role' and a 'content'; it has values for {[*message]}")
        source = checked_text(message["from"], f"{name}['from']")
        return SHAREGPT_ROLES.get(source, source)
    role = checked_text(message["role"], f"{name}['role']")
    if role in OTHER_NAMES and (_names(template, OTHER_NAMES[role]) or not _names(template, role)):
        warn(f"the role {role!r} is read as {OTHER_NAMES[role]!r}, the name that chat templates know it by")
        return OTHER_NAMES[role]
    return role


def _names(template: str, role: str) -> bool:
    return f"'{role}'" in template or f'"{role}"' in template


def _is_part(value: object) -> bool:
    """A tool's result may be a list of parts, or a list of data."""
    return isinstance(value, dict) and value.get("type") in (*TEXT_PARTS, "image", "audio", "video")


def _is_call(part: Message) -> bool:
    return part.get("type") == "tool_call" and "value" in part


def _checked_part(part: object, name: str) -> Message:
    """Words come back under "text" or "thinking", as the type of the part does."""
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, dict):
        raise InvalidTypeError(f"{name} must be text or a dict, not {type(part).__name__}")
    checked: Message = without_nulls(part)
    kind = checked.get("type", "text" if "text" in checked else None)
    if kind not in (*TEXT_PARTS, *REASONING_PARTS):
        if _is_call(checked) and not is_learnt(checked, name):
            raise InvalidValueError(f"{name} is a call marked as not learnt; mark its message instead")
        return checked
    kind = "thinking" if kind in REASONING_PARTS or checked.get("thought") is True else "text"
    words = _one_of(checked, ("text", "thinking", "reasoning", *CONTENT_KEYS), name)
    if not words and checked.keys() & set(CONTENT_KEYS):
        _require_emptiness(checked, name)
    elif not words:  # then any other key may hold them
        words = _one_of(checked, ("text", *(key for key in checked if key not in LABEL_KEYS)), name)
    return checked | {"type": kind, kind: _joined(words or "", name)}


def _reasoning(message: Message, name: str) -> str | None:
    # Under such a key, a single word is a setting or a signature.
    prose = (key for key, value in message.items() if THINKING.search(str(key)) and " " in str(value))
    reasoning = _one_of(message, (*REASONING_KEYS, *prose), name)
    return None if reasoning is None else _joined(reasoning, f"the reasoning of {name}")


def _joined(words: object, name: str) -> str:
    if not isinstance(words, list):
        return checked_text(words, name)
    parts = [_checked_part(part, name) for part in words]
    texts = [part_text(part) or part_text(part, "thinking") for part in parts]
    if None in texts or not all(is_learnt(part, name) for part in parts):
        raise InvalidValueError(f"{name} must be text, all of which is learnt")
    return "".join(filter(None, texts))


def _checked_calls(given: Any, name: str, template: str, message: Message, from_table: bool) -> list[Message]:
    if "function_calls" in message.keys() & words_of(template) and "tool_calls" not in message:
        return []  # Olmo's templates write these as they are
    given = from_json(given, name) or []
    calls = [from_json(call, name) for call in (given if isinstance(given, list) else [given])]
    if not all(isinstance(call, dict) for call in calls):
        raise InvalidTypeError(f"{name} must be a list of dicts")
    if "tool_calls" not in message:
        calls = [call if "function" in call else {"type": "function", "function": call} for call in calls]
    drops_nulls = from_table and any(isinstance(message.get(key), list | dict) for key in CALL_KEYS)
    checked = []
    for call in calls:
        tool = checked_text(_one_of(function_of(call), ("name", "tool_name"), name), f"each name in {name}")
        arguments = _one_of(function_of(call), ARGUMENT_KEYS, name) or {}
        arguments = without_nulls(arguments) if drops_nulls else arguments
        call = with_function(without_nulls(call), name=tool, arguments=arguments)
        for key in ARGUMENT_KEYS[1:]:
            function_of(call).pop(key, None)
        checked.append(call)
    return checked

"""Chats as datasets store them, made into the messages and variables that templates expect."""

import json
import math
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from flakemill._arguments import checked_text
from flakemill._warnings import warn
from flakemill.errors import InvalidTypeError, InvalidValueError

Message = dict[str, Any]

MAX_DEPTH = 100
OTHER_NAMES = {"human": "user", "gpt": "assistant", "model": "assistant"}
SHAREGPT_ROLES = OTHER_NAMES | {"observation": "tool"}
SHAREGPT_ROLES |= dict.fromkeys(["function_call", "chatgpt", "bard", "bing"], "assistant")
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
TEXT_PARTS = ("text", "input_text", "output_text")


def speaker(message: Message) -> str:
    """The role under its usual name."""
    return str(OTHER_NAMES.get(message["role"], message["role"]))


def function_of(call: Message) -> Message:
    """The dict with a tool call's name and arguments."""
    return call["function"] if isinstance(call.get("function"), dict) else call


def part_text(part: object) -> str | None:
    """The text of one part of a content. None for an image, a sound or other data."""
    text = part.get("text", "") if isinstance(part, dict) and part.get("type") in TEXT_PARTS else part
    return text if isinstance(text, str) else None


def checked_variables(variables: Any) -> dict[str, Any]:
    if not isinstance(variables, Mapping):
        raise InvalidTypeError(f"template_variables must be a dict, not {type(variables).__name__}")
    plain: dict[str, Any] = _plain(variables, "template_variables")
    if tools := plain.pop("tools", None):
        tools = _from_json(tools, "template_variables['tools']")
        plain |= {"tools": _without_nulls(tools, keep="default")} if tools else {}
    return plain


def checked_messages(messages: Any, template: str) -> list[Message]:
    messages = _plain(messages, "messages")
    if not isinstance(messages, list):
        raise InvalidTypeError(f"messages must be a list of dicts, not {type(messages).__name__}")
    if not messages:
        raise InvalidValueError("messages is empty")
    return [_checked(message, f"messages[{index}]", template) for index, message in enumerate(messages)]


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


def _checked(message: object, name: str, template: str) -> Message:
    if not isinstance(message, dict):
        raise InvalidTypeError(
            f"{name} must be a dict with a role and a content, not {type(message).__name__}"
        )
    # A table gives every message every key that any message has.
    message = {
        key: value
        for key, value in message.items()
        if not _is_null(value) and (key in ("content", "value") or value not in ("", [], {}))
    }
    if "role" not in message and {"from", "value"} <= message.keys():
        message = _from_sharegpt(message, name)
    if "function_call" in message and "function_call" not in re.findall(
        r"\w+", template
    ):  # OpenAI's older form
        function = _from_json(message["function_call"], f"{name}['function_call']")
        message = {"tool_calls": [{"type": "function", "function": function}]} | message
    if "tool_calls" in message:
        message = _with_checked_calls(message, name)
    if "role" not in message or not ("content" in message or "tool_calls" in message):
        raise InvalidValueError(f"{name} needs a 'role' and a 'content'; it has values for {list(message)}")
    role = checked_text(message["role"], f"{name}['role']")
    if role in OTHER_NAMES and (_names(template, OTHER_NAMES[role]) or not _names(template, role)):
        message["role"] = OTHER_NAMES[role]
        warn(f"the role {role!r} is read as {message['role']!r}, the name that chat templates know it by")
    content = message.get("content", "")
    if isinstance(content, list):
        message["content"] = [_without_nulls(part) if _is_part(part) else part for part in content] or ""
    elif not (isinstance(content, dict) and role == "tool"):
        checked_text(content, f"{name}['content']")
    # Templates differ in the name under which they look for it. transformers does the same.
    if reasoning := next(filter(None, map(message.get, REASONING_FIELDS)), None):
        message = {"thinking": reasoning, **message, "reasoning_content": reasoning}
    return message


def _names(template: str, role: str) -> bool:
    return f"'{role}'" in template or f'"{role}"' in template


def _is_part(value: object) -> bool:
    return isinstance(value, dict) and "type" in value


def _from_sharegpt(message: Message, name: str) -> Message:
    """The original keys stay, since some templates are written for them."""
    source, value = checked_text(message["from"], f"{name}['from']"), message["value"]
    said = {"content": value}
    if source == "function_call":
        calls = _from_json(value, f"{name}['value']")
        calls = calls if isinstance(calls, list) else [calls]
        said = {"tool_calls": [{"type": "function", "function": call} for call in calls]}
    return message | {"role": SHAREGPT_ROLES.get(source, source), **said}


def _with_checked_calls(message: Message, name: str) -> Message:
    given = _from_json(message["tool_calls"], f"{name}['tool_calls']") or []
    if not isinstance(given, list) or not all(isinstance(call, dict) for call in given):
        raise InvalidTypeError(f"{name}['tool_calls'] must be a list of dicts")
    calls = _without_nulls(given)
    for before, after in zip(map(function_of, given), map(function_of, calls), strict=True):
        if "arguments" in before:
            after.setdefault("arguments", {})
        if before.get("arguments") not in (None, after.get("arguments")):
            warn(
                "the null arguments of tool calls are left out, since Parquet gives each call the arguments "
                "of all the others; to keep a null that is meant, store the arguments as a JSON string"
            )
    return {key: value for key, value in (message | {"tool_calls": calls}).items() if value != []}


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # NaN is pandas' null


def _without_nulls(value: Any, keep: str | None = None) -> Any:
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item is not None or key == keep}
        return {key: _without_nulls(item, keep) for key, item in kept.items()}
    return [_without_nulls(item, keep) for item in value] if isinstance(value, list) else value


def _from_json(value: Any, name: str) -> Any:
    """Tables often hold values of varying shape as JSON text."""
    try:
        return _plain(json.loads(value), name) if isinstance(value, str) else value
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidValueError(f"{name} is text, but not JSON: {error}") from None

"""How datasets say that a message, or a stretch of its text, is not to be learnt."""

from typing import Any

from flakemill.errors import InvalidValueError
from flakemill.tokenizers.engines.added import Span

# The value that means "learn this": OpenAI's, LlamaFactory's, axolotl's two, and torchtune's.
FLAGS = {"weight": 1, "loss_weight": 1, "train": True, "training": True, "masked": False}
DETAILS = ("train_detail", "training_detail")  # axolotl's


def is_learnt(marked: dict[str, Any], name: str) -> bool:
    """For a message, a part of one, or an item of its details."""
    given = [key for key in FLAGS if key in marked]
    for key in given:
        if marked[key] not in (0, 1):
            raise InvalidValueError(f"{name}[{key!r}] must be 0 or 1, as a mask is, not {marked[key]!r}")
    return all(marked[key] == FLAGS[key] for key in given)


def unlearnt_ranges(message: dict[str, Any], name: str) -> list[Span]:
    """The characters of an answer that its parts' flags exclude, or that its details do not include."""
    content, key = message.get("content", ""), next((key for key in DETAILS if key in message), None)
    if key is None:
        ranges, offset = [], 0
        for index, part in enumerate(content if isinstance(content, list) else ()):
            start, offset = offset, offset + (len(part["text"]) if part.get("type") == "text" else 0)
            if not is_learnt(part, f"{name}['content'][{index}]"):
                ranges.append((start, offset))
        return ranges
    if not isinstance(content, str) or not isinstance(message[key], list):
        raise InvalidValueError(f"{name}[{key!r}] must be a list, and needs a 'content' that is a string")
    learnt = []
    for index, detail in enumerate(message[key]):
        match detail:
            case {"begin_offset": int(first), "end_offset": int(last)} if 0 <= first <= last:
                learnt += [(first, last + 1)] * is_learnt(detail, f"{name}[{key!r}][{index}]")
            case _:
                raise InvalidValueError(f"{name}[{key!r}][{index}] needs 'begin_offset' and 'end_offset'")
    return without([(0, len(content))], learnt)


def without(spans: list[Span], holes: list[Span]) -> list[Span]:
    for first, last in holes:
        pieces = [((start, min(stop, first)), (max(start, last), stop)) for start, stop in spans]
        spans = [(start, stop) for pair in pieces for start, stop in pair if start < stop]
    return spans

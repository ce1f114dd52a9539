"""The ways of splitting text into words that the core knows, as tokenizer.json writes them."""

from collections.abc import Iterable
from typing import Any

from flakemill.errors import InvalidValueError

_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_CASED = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+ENDING"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*ENDING"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
REGEXES = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": _LLAMA3,
    "qwen2": _LLAMA3.replace("{1,3}", ""),
    "o200k": _CASED.replace("ENDING", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"),
    "tekken": _CASED.replace("ENDING", "").replace("{1,3}", ""),
    "deepseek": (
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
}
# DeepSeek V3 cuts these out first, one after the other.
DEEPSEEK_FIRST = [r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"]
# "gpt2-digits" is SmolLM2's: each digit is cut out first, and GPT-2's pattern splits the rest.
NAMES = ("gpt2", "gpt2-digits", "llama3", "qwen2", "o200k", "tekken", "deepseek")


def pattern_name(pattern: object) -> str:
    """The name of a pattern that is given by its name or by its exact regular expression."""
    for name in NAMES:
        if pattern in (name, REGEXES.get(name, name)):
            return name
    raise InvalidValueError(f"pattern must be one of {', '.join(map(repr, NAMES))}, not {pattern!r}")


def byte_level(*, use_regex: bool) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": use_regex}


def pre_tokenizer(name: str) -> dict[str, Any]:
    if name == "gpt2":
        return byte_level(use_regex=True)
    if name == "gpt2-digits":
        steps = [{"type": "Digits", "individual_digits": True}, byte_level(use_regex=True)]
    else:
        regexes = [*(DEEPSEEK_FIRST if name == "deepseek" else ()), REGEXES[name]]
        split = {"type": "Split", "pattern": None, "behavior": "Isolated", "invert": False}
        steps = [*(split | {"pattern": {"Regex": regex}} for regex in regexes), byte_level(use_regex=False)]
    return {"type": "Sequence", "pretokenizers": steps}


def character_class(ranges: Iterable[tuple[int, int]]) -> str:
    """What goes between the brackets of a regular expression to match these ranges of code points."""
    return "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in ranges)

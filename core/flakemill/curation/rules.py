"""The quality rules: their limits, their other settings, and the presets that group them."""

import math
import numbers
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from flakemill._arguments import checked_text, whole_number
from flakemill.curation._native import kernels
from flakemill.errors import InvalidTypeError, InvalidValueError

# A limit's name is "min_" or "max_" and a measure. A record goes for the first limit that it fails.
_REPETITION = {
    "max_repeated_paragraphs": 0.3,
    "max_repeated_paragraph_characters": 0.2,
    "max_repeated_lines": 0.3,
    "max_repeated_line_characters": 0.2,
    "max_top_2gram": 0.2,
    "max_top_3gram": 0.18,
    "max_top_4gram": 0.16,
    "max_repeated_5grams": 0.15,
    "max_repeated_6grams": 0.14,
    "max_repeated_7grams": 0.13,
    "max_repeated_8grams": 0.12,
    "max_repeated_9grams": 0.11,
    "max_repeated_10grams": 0.1,
}
_GOPHER = _REPETITION | {
    "min_words": 50,
    "max_words": 100_000,
    "min_mean_word_length": 3,
    "max_mean_word_length": 10,
    "max_hashes_per_word": 0.1,
    "max_ellipses_per_word": 0.1,
    "max_bullet_lines": 0.9,
    "max_ellipsis_lines": 0.3,
    "min_letter_words": 0.8,
    "min_stop_words": 2,
}
_C4 = {"max_lorem_ipsum": 0, "max_curly_brackets": 0, "min_sentences": 5}
_FINEWEB = {
    "min_punctuated_lines": 0.12,
    "max_short_lines": 0.67,
    "max_repeated_kept_characters": 0.01,
    "max_newlines_per_word": 0.3,
}
_WORD_SETTINGS = {"stop_words": ("the", "be", "to", "of", "and", "that", "have", "with")}
_LINE_SETTINGS = {
    "min_line_words": 3,
    "max_word_length": 1000,
    "require_end_mark": True,
    "remove_citations": True,
    "remove_javascript": True,
    "remove_policies": True,
}
_SETTINGS: dict[str, object] = _WORD_SETTINGS | _LINE_SETTINGS | {"short_line_length": 30}
PRESETS: dict[str, Mapping[str, object]] = {
    "gopher": _GOPHER | _WORD_SETTINGS,
    "c4": _C4 | _LINE_SETTINGS,
    "fineweb": _GOPHER | _C4 | _FINEWEB | _SETTINGS | {"require_end_mark": False},
}
_LARGEST = 2**31  # no text has more of anything


class Rules(NamedTuple):
    preset: str
    limits: dict[str, float]  # those that are on, in order
    settings: dict[str, Any]

    @property
    def measures(self) -> list[str]:
        """The measures that the preset takes."""
        names = ["unspaced", *(name[4:] for name in PRESETS[self.preset] if name not in _SETTINGS)]
        return list(dict.fromkeys(names + ["removed_lines"] * (self.preset != "gopher")))

    def kernel(self) -> kernels.Quality:
        preset = self.preset
        return kernels.Quality(
            gopher=preset != "c4", c4=preset != "gopher", fineweb=preset == "fineweb", **self.settings
        )


def choose_rules(preset: str, changes: Mapping[str, Any]) -> Rules:
    if not isinstance(preset, str) or preset not in PRESETS:
        raise InvalidValueError(f'rules must be "gopher", "c4" or "fineweb", not {preset!r}.')
    for name in changes.keys() - PRESETS[preset].keys():
        likely = get_close_matches(name, PRESETS[preset], cutoff=0.7)
        advice = (
            f"Did you mean {' or '.join(likely)}?" if likely else f"They have {', '.join(PRESETS[preset])}."
        )
        raise InvalidValueError(f"The {preset} rules have no limit named {name}. {advice}")
    chosen = {**_SETTINGS, **PRESETS[preset], **changes}
    settings = {name: _setting(name, chosen.pop(name)) for name in _SETTINGS}
    limits = {name: _limit(name, value) for name, value in chosen.items() if value is not None}
    if (least := limits.get("min_stop_words", 0)) > len(settings["stop_words"]):
        raise InvalidValueError(
            f"min_stop_words is {least:g}, which no text can reach with so few stop_words."
        )
    return Rules(preset, limits, settings)


def _limit(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= math.inf:
        raise InvalidValueError(
            f"{name} must be a number, zero or more, or None for no limit, not {value!r}."
        )
    return float(value)


def _setting(name: str, value: Any) -> Any:
    if name == "stop_words":
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise InvalidTypeError(f"stop_words must be a list of words, not {value!r}.")
        words = {checked_text(word, "each of stop_words") for word in value}
        if len(words) > kernels.MOST_STOP_WORDS:
            raise InvalidValueError(f"stop_words may have {kernels.MOST_STOP_WORDS} words, not {len(words)}.")
        return words
    if isinstance(_SETTINGS[name], bool):
        if not isinstance(value, bool):
            raise InvalidTypeError(f"{name} must be True or False, not {value!r}.")
        return value
    if value is None:
        return _LARGEST if name == "max_word_length" else 0
    return min(whole_number(value, name, least=0), _LARGEST)

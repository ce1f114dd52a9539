"""Evaluation items that are too short to be known by their words alone."""

import re

import numpy as np
from numpy.typing import NDArray

from flakemill.curation._native import kernels
from flakemill.curation.scanning import scan_texts

# An item is in many texts by chance if it has few words, or is a short phrase of common ones.
_FEW_WORDS = 4
_PHRASE_WORDS = 8
_FEW_RARE_WORDS = 3
_COMMON_WORDS = (
    "a an the of in on at to for by with from as and or not no is are was be do it i you this that s t"
)
_COMMON_WORD = re.compile(rf"\b(?:{_COMMON_WORDS.replace(' ', '|')})\b", re.IGNORECASE)

_OPERATOR = "[-+*/^%=<>≤≥≠]"
_SUM = re.compile(rf"[0-9)] ?{_OPERATOR}+ ?[0-9(]|\w {_OPERATOR}(?<!-){_OPERATOR}? \w")
_TERM = re.compile(rf"[a-z0-9]+|[^\W_]|{_OPERATOR}")
_PLAIN_OPERATORS = str.maketrans("×·÷−–", "**/--")


def is_commonplace(item: str, words: float) -> bool:
    if words >= _PHRASE_WORDS:
        return False
    return words < _FEW_WORDS or words - len(_COMMON_WORD.findall(item)) < _FEW_RARE_WORDS


class WholeItems:
    """They match only a text with the same words, numbers and operators, and so with the same signature."""

    def __init__(self, items: dict[int, str]) -> None:
        signatures = _signatures(list(items.values()))
        self._numbers = dict(reversed(list(zip(signatures, items, strict=True))))
        self._longest = 2 * max(map(len, items.values())) + 100  # with other punctuation

    def mark(self, texts: list[str], found: NDArray[np.int64]) -> None:
        rows = [row for row, text in enumerate(texts) if len(text) <= self._longest]
        for row, signature in zip(rows, _signatures([texts[row] for row in rows]), strict=True):
            found[row] = self._numbers.get(signature, found[row])


def _signatures(texts: list[str]) -> list[bytes]:
    return [row.tobytes() for row in scan_texts(kernels.Signer(), texts)] if texts else []


def is_sum(item: str) -> bool:
    return _SUM.search(item.translate(_PLAIN_OPERATORS)) is not None


class Sums:
    """Items such as "What is 3 + 4?", which match only with their operators."""

    def __init__(self, items: dict[int, str], n: int) -> None:
        self._words = kernels.Overlap([item.encode() for item in items.values()], n, 0)
        self._numbers = {_terms(item): number for number, item in reversed(items.items())}
        self._lengths = sorted(set(map(len, self._numbers)))

    def mark(self, texts: list[str], found: NDArray[np.int64]) -> None:
        for row in np.flatnonzero(scan_texts(self._words, texts) >= 0).tolist():
            terms = _terms(texts[row])
            runs = (terms[at : at + length] for at in range(len(terms)) for length in self._lengths)
            found[row] = next((self._numbers[run] for run in runs if run in self._numbers), found[row])


def _terms(text: str) -> tuple[str, ...]:
    return tuple(_TERM.findall(text.casefold().translate(_PLAIN_OPERATORS)))

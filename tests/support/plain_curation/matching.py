"""Folded words, signatures, the near-duplicate rule, and overlap with evaluation items."""

import re
from collections.abc import Sequence

from .characters import ALNUM, ALONE, FOLDS, MARK, SILENT

_SEED, _64 = 0x243F6A8885A308D3, 2**64
_WORD = re.compile(f"[{ALONE}][{MARK}]*|(?![{ALONE}])[{ALNUM}](?:(?![{ALONE}])[{ALNUM}{MARK}])*")
_SILENT = re.compile(f"[{SILENT}]")


def folded_words(text: str) -> list[str]:
    return [word.translate(FOLDS) for word in _WORD.findall(_SILENT.sub("", text))]


def _scramble(value: int) -> int:
    high, low = divmod(value * 0x9E3779B97F4A7C15, _64)
    return high ^ low


def _hash(text: str) -> int:
    data, state = text.encode(), _SEED
    for at in range(0, max(len(data), 1), 8):
        state = _scramble(state ^ int.from_bytes(data[at : at + 8], "little"))
    return (state + len(data) - at) % _64


def signature(text: str) -> list[int]:
    keys = [_hash(word) for word in folded_words(text) or [text]]
    shingles = set()
    for at in range(max(len(keys) - 4, 1)):
        rotated = (key << 11 * k | key >> 64 - 11 * k for k, key in enumerate(keys[at : at + 5]))
        shingles.add(_scramble(sum(rotated) % _64))
    factors = [_scramble(_scramble(_SEED + k)) | 1 for k in range(112)]
    least = (
        min((s >> k % 2 * 32 | 1) * factor % 2**32 for s in shingles) for k, factor in enumerate(factors)
    )
    return [_scramble(value) >> 48 for value in least]


def originals(signatures: Sequence[Sequence[int]], rows: int, needed: int) -> list[int]:
    """For each record, the earliest record that it copies, or -1."""
    firsts: dict[tuple[int, ...], int] = {}
    found = []
    for number, own in enumerate(signatures):
        starts = range(0, len(own) - rows + 1, rows)
        others = {firsts.setdefault((at, *own[at : at + rows]), number) for at in starts} - {number}
        close = (n for n in others if sum(a == b for a, b in zip(own, signatures[n], strict=True)) >= needed)
        found.append(min(close, default=-1))
    return found


def covered_items(text: str, items: Sequence[str], n: int, coverage: float) -> set[int]:
    words = folded_words(text)
    runs = {"".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}
    found = set()
    for number, item in enumerate(map(folded_words, items)):
        spans = (range(at, min(at + n, len(item))) for at in range(max(len(item) - n + 1, 1)))
        covered = {at for span in spans if "".join(item[span.start : span.stop]) in runs for at in span}
        if covered and len(covered) / len(item) >= coverage:
            found.add(number)
    return found

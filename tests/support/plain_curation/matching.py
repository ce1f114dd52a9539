"""Folded words, signatures, the near-duplicate rule, and overlap with evaluation items."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import accumulate

from .characters import ALNUM, ALONE, BLANK, FOLDS, MARK, OPERATOR, SILENT, weight

_SEED, _64 = 0x243F6A8885A308D3, 2**64
_WORD = re.compile(f"[{ALONE}][{MARK}]*|(?![{ALONE}])[{ALNUM}](?:(?![{ALONE}])[{ALNUM}{MARK}])*")
_SILENT = re.compile(f"[{SILENT}]")
_TERM = f"(?:(?![{ALONE}{OPERATOR}])[{ALNUM}])"
_TOKEN = re.compile(
    rf"(?P<indent>\n[ \t]*)|[{BLANK}]|(?P<term>{_TERM}+)"
    rf"|(?P<operator>[{OPERATOR}]|(?<=[a-zA-Z0-9])\(|[-!(.,:](?=[0-9])|(?<=[0-9])[-!]|(?<= )[-!](?= [0-9])"
    rf"|(?<!{_TERM})[-!](?=[a-zA-Z]))"
    rf"|(?<={_TERM})[.,?](?![^{BLANK}])|(?P<other>.)"
)
_IS_FREE = re.compile(f"(?<![^\0{BLANK}])")


def folded_words(text: str) -> list[str]:
    return [word.translate(FOLDS) for word in _WORD.findall(_SILENT.sub("", text))]


def runs(words: Sequence[str], length: int) -> list[range]:
    """The shortest run of that length from each word on. The last takes all that is left."""
    totals = list(accumulate(map(weight, words), initial=Fraction()))
    ends = (bisect_left(totals, total + length) for total in totals)
    found = [range(first, end) for first, end in enumerate(ends) if end <= len(words)]
    return [*found[:-1], range(max(len(found) - 1, 0), len(words))]


def _scramble(value: int) -> int:
    high, low = divmod(value * 0x9E3779B97F4A7C15, _64)
    return high ^ low


def _hash(text: str) -> int:
    data, state = text.encode(), _SEED
    for at in range(0, max(len(data), 1), 8):
        state = _scramble(state ^ int.from_bytes(data[at : at + 8], "little"))
    return (state + len(data) - at) % _64


def _chain(values: Iterable[int]) -> int:
    return reduce(lambda state, value: (_scramble(state) + value) % _64, values, _SEED)


def _formula(text: str) -> int:
    whole: list[int] = []
    sparse: list[int] = []
    term, operators, numbers, after_operator = 0, 0, 0, False
    for token in _TOKEN.finditer(text):
        if token["term"]:
            data = token[0].encode()
            term = _chain(data.lower() if len(data) > 1 and _IS_FREE.match(text, token.start()) else data)
            whole.append(term)
            numbers += data[:1].isdigit()
            sparse += [term] * (after_operator or data[:1].isdigit())
            after_operator = False
        elif token.lastgroup:
            whole += map(ord, token[0].lstrip("\n"))
        if token["operator"]:
            sparse += [term, ord(token[0])]
            operators, after_operator = operators + 1, True
    words = sum(map(weight, folded_words(text)))
    if not 0 < words < 150 or (operators == 0 and numbers < 2):
        return 0
    return _chain(whole if 8 * operators >= words else sparse)


def signature(text: str) -> list[int]:
    words, formula, shingles = folded_words(text) or [text], _formula(text), set()
    for run in runs(words, 5):
        turns = ((_hash(words[at]), 11 * k % 64) for k, at in enumerate(run))
        shingles.add(_scramble((formula + sum(key << turn | key >> 64 - turn for key, turn in turns)) % _64))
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
    joined = {"".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}
    found = set()
    for number, item in enumerate(map(folded_words, items)):
        covered = {at for run in runs(item, n) if "".join(item[run.start : run.stop]) in joined for at in run}
        if covered and len(covered) / len(item) >= coverage:
            found.add(number)
    return found

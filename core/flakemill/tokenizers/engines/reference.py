"""Byte-level BPE in plain Python: the oracle for the compiled core."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from flakemill._arguments import checked_text
from flakemill._native import unicode
from flakemill.tokenizers._native.alphabet import BYTE_TOKENS
from flakemill.tokenizers.engines.inputs import checked_ids, each_text
from flakemill.tokenizers.engines.patterns import DEEPSEEK_FIRST, REGEXES, character_class
from flakemill.tokenizers.engines.rows import flatten

Pair = tuple[int, int]
Ranges = tuple[Pair, ...]

DIGIT = f"[{character_class(unicode.NUMBERS + unicode.EXTRA_DIGITS)}]"


def _without(ranges: Ranges, others: Ranges) -> Ranges:
    return tuple((point, point) for point in sorted({*unicode.points(ranges)} - {*unicode.points(others)}))


@cache
def _regex(source: str) -> re.Pattern[str]:
    """`re` has no \\p{L}, and its tables change with Python's version, so the classes are written out."""
    classes = {r"\p{L}": unicode.LETTERS, r"\p{N}": unicode.NUMBERS, r"\s": unicode.WHITESPACE}
    classes |= {r"\p{M}": unicode.MARKS, r"\p{P}\p{S}": unicode.SIGNS}
    if r"\p{Ll}" in source:
        classes |= {r"\p{Lu}\p{Lt}": unicode.UPPER, r"\p{Lm}\p{Lo}": unicode.CASELESS}
        classes[r"\p{Ll}"] = _without(unicode.LETTERS, unicode.UPPER + unicode.CASELESS)

    def expand(match: re.Match[str]) -> str:
        if match[0] in classes:
            return f"[{character_class(classes[match[0]])}]"
        inside = match[0]
        for name, ranges in classes.items():
            inside = inside.replace(name, character_class(ranges))
        return inside

    return re.compile("(" + re.sub(r"\[.*?\]|\\p\{.\}|\\s", expand, source.replace(r"\S", r"[^\s]")) + ")")


def split(text: str, pattern: str = "gpt2", prefix_space: bool = False) -> list[bytes]:
    """Cut a text into words. No token spans two words."""
    if prefix_space and text and not text.startswith(" "):
        text = " " + text
    first = {"gpt2-digits": [DIGIT], "deepseek": DEEPSEEK_FIRST}.get(pattern, [])
    words = [text]
    for source in [*first, REGEXES[pattern.removesuffix("-digits")]]:
        words = [part for word in words for part in _regex(source).split(word) if part]
    return [word.encode() for word in words]


def merge(word: Sequence[int], pair: Pair, result: int) -> list[int]:
    """Replace `pair` from left to right: merge([1, 1, 1], (1, 1), 2) is [2, 1]."""
    merged: list[int] = []
    for symbol in word:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] = result
        else:
            merged.append(symbol)
    return merged


def train(
    texts: Iterable[str],
    pattern: str,
    limit: int,
    min_freq: int = 1,
    reserved: Sequence[bytes] = (),
    progress: Callable[[int], object] | None = None,
) -> list[tuple[bytes, bytes]]:
    """Merge the commonest pair, `limit` times. Of tied pairs, the one with the smallest ids wins."""
    frequencies = Counter(word for text in texts for word in split(text, pattern))
    tokens = list(BYTE_TOKENS)
    byte_ids = {token[0]: id_ for id_, token in enumerate(tokens)}
    symbols = {word: [byte_ids[byte] for byte in word] for word in frequencies}
    counts: Counter[Pair] = Counter()
    holders: defaultdict[Pair, set[bytes]] = defaultdict(set)

    def count_pairs(word: bytes, sign: int) -> None:
        for pair in pairwise(symbols[word]):
            counts[pair] += sign * frequencies[word]
            holders[pair].add(word)
            if not counts[pair]:
                del counts[pair]

    for word in symbols:
        count_pairs(word, +1)

    merges: list[tuple[bytes, bytes]] = []
    while len(merges) < limit:
        allowed = (
            (-count, pair)
            for pair, count in counts.items()
            if count >= min_freq and tokens[pair[0]] + tokens[pair[1]] not in reserved
        )
        if (best := min(allowed, default=None)) is None:
            break
        left, right = pair = best[1]
        for word in list(holders[pair]):
            count_pairs(word, -1)
            symbols[word] = merge(symbols[word], pair, len(tokens))
            count_pairs(word, +1)
        merges.append((tokens[left], tokens[right]))
        tokens.append(tokens[left] + tokens[right])
        if progress:
            progress(len(merges))
    return merges


class Encoder:
    """The twin of the compiled `Encoder`."""

    def __init__(
        self,
        tokens: Sequence[bytes],
        merges: Sequence[tuple[int, int, int]] | NDArray[Any],
        *,
        pattern: str = "gpt2",
        special: Iterable[int] = (),
        prefix_space: bool = False,
        ignore_merges: bool = False,
    ) -> None:
        self._tokens = tokens
        self._special = frozenset(special)
        self._ids = {token: id_ for id_, token in enumerate(tokens) if id_ not in self._special}
        self._merges = {(int(a), int(b)): (rank, int(result)) for rank, (a, b, result) in enumerate(merges)}
        self._pattern, self._prefix_space, self._ignore_merges = pattern, prefix_space, ignore_merges
        self._cached_word = lru_cache(1 << 16)(self._encode_word)

    def _encode_word(self, word: bytes) -> list[int]:
        if self._ignore_merges and word in self._ids:
            return [self._ids[word]]
        ids = [self._ids[token] for byte in word if (token := bytes([byte])) in self._ids]
        # The earliest merge goes first, and of its places the leftmost.
        while options := [(self._merges[p], at) for at, p in enumerate(pairwise(ids)) if p in self._merges]:
            (_, result), at = min(options)
            ids[at : at + 2] = [result]
        return ids

    def encode(self, text: str) -> list[int]:
        words = split(checked_text(text), self._pattern, self._prefix_space)
        return [id_ for word in words for id_ in self._cached_word(word)]

    def encode_batch(
        self,
        texts: object,
        threads: int,
        *,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        rows = ([*before, *self.encode(text), *after] for text in each_text(texts))
        return flatten(rows, len(self._tokens))

    def decode_bytes(self, ids: Iterable[int], skip_special: bool = False) -> bytes:
        skipped = self._special if skip_special else frozenset()
        return b"".join(
            self._tokens[id_] for id_ in checked_ids(ids, len(self._tokens)) if id_ not in skipped
        )

    def decode(self, ids: Iterable[int], skip_special: bool = False) -> str:
        return self.decode_bytes(ids, skip_special).decode(errors="replace")

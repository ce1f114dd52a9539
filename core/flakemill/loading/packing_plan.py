"""Which stretches of a run of tokens make up each packed row, from the documents' lengths alone."""

from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError
from flakemill.loading.best_fit import best_fit, counted_from
from flakemill.loading.token_run import TokenRun

OVERFLOWS = {"error": None, "truncate": "truncated", "split": "split", "drop": "dropped"}


class Plan(NamedTuple):
    """Row `i` holds the stretches from `bounds[i]` to `bounds[i + 1]`."""

    starts: "array[int]"  # not NumPy's arrays, which are slow to give up a few numbers
    lengths: "array[int]"
    bounds: "array[int]"
    counts: dict[str, int]

    def row(self, number: int) -> tuple[Sequence[int], Sequence[int]]:
        first, last = self.bounds[number], self.bounds[number + 1]
        return self.starts[first:last], self.lengths[first:last]


def planned(lengths: NDArray[Any], seq_len: int, overflow: str, name: object) -> Plan:
    is_long, total = lengths > seq_len, int(lengths.sum(dtype=np.int64))
    counts = {"documents": len(lengths), "empty": len(lengths) - int(np.count_nonzero(lengths))}
    counts |= {done: int(is_long.sum()) * (choice == overflow) for choice, done in OVERFLOWS.items() if done}
    if overflow == "error" and is_long.any():
        raise InvalidValueError(
            f"{is_long.sum():,} of {len(lengths):,} documents in {name} are longer than seq_len={seq_len}; "
            f"the first is number {is_long.argmax()}, and the longest has {lengths.max():,} tokens. "
            'Raise seq_len, or pass overflow="drop", "truncate" or "split"'
        )
    starts = np.cumsum(lengths, dtype=np.int64)
    starts -= lengths
    if overflow == "split" and is_long.any():
        pieces = -(-lengths // seq_len)
        skipped = counted_from(np.zeros_like(pieces), pieces) * seq_len
        starts, lengths = np.repeat(starts, pieces), np.repeat(lengths, pieces)
        starts += skipped
        lengths -= skipped
        del pieces, skipped
    elif counts["empty"] or counts["dropped"]:
        kept = (lengths > 0) & ~is_long if overflow == "drop" else lengths > 0
        starts, lengths = starts[kept], lengths[kept]
    if not len(lengths):
        raise InvalidValueError(
            f"{name} has no document of 1 to {seq_len:,} tokens, so there is nothing to pack"
        )
    lengths = np.minimum(lengths, seq_len).astype(np.int32, copy=False)
    order, bounds = best_fit(lengths, seq_len)
    tokens = int(lengths.sum(dtype=np.int64))
    counts |= {
        "tokens": tokens,
        "lost_tokens": total - tokens,
        "padding": (len(bounds) - 1) * seq_len - tokens,
    }
    starts, lengths = starts[order], lengths[order]
    return Plan(_plain(starts), _plain(lengths), _plain(bounds), counts)


def unlabelled_rows(plan: Plan, masks: TokenRun) -> list[int]:
    """The rows with nothing to learn, whose loss would be NaN. `masks` has windows of one flag."""
    longest = np.asarray(plan.bounds)[:-1]  # each row's first stretch
    starts, lengths = np.asarray(plan.starts)[longest], np.asarray(plan.lengths)[longest]
    rows = np.arange(len(longest))
    # A chat ends with its answer and perhaps a newline, so two looks settle nearly every row.
    for back in (2, 1):
        places = np.maximum(lengths[rows] - back, 0)
        rows = rows[(places == 0) | (masks.windows(starts[rows] + places)[:, 0] == 0)]

    def has_label(start: int, length: int) -> bool:
        return bool(masks.joined([start], [length])[1:].strip(b"\0"))  # a first token is never predicted

    return [row for row in rows.tolist() if not any(map(has_label, *plan.row(row)))]


def without_rows(plan: Plan, rows: list[int], seq_len: int) -> Plan:
    is_kept = np.ones(len(plan.bounds) - 1, np.bool_)
    is_kept[rows] = False
    stretches = np.diff(plan.bounds)
    starts, lengths = (np.asarray(each)[np.repeat(is_kept, stretches)] for each in plan[:2])
    lost = plan.counts["tokens"] - int(lengths.sum(dtype=np.int64))
    counts = Counter(plan.counts)
    counts.update(tokens=-lost, lost_tokens=lost, padding=lost - len(rows) * seq_len)
    bounds = np.concatenate([[0], np.cumsum(stretches[is_kept])])
    return Plan(_plain(starts), _plain(lengths), _plain(bounds), dict(counts))


def _plain(numbers: NDArray[Any]) -> "array[int]":
    plain = array(numbers.dtype.char)
    plain.frombytes(numbers.data.cast("B"))
    return plain

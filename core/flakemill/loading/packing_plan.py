"""Which stretches of a run of tokens make up each packed row, from the documents' lengths alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError
from flakemill.loading.best_fit import best_fit, counted_from

OVERFLOWS = {"error": None, "truncate": "truncated", "split": "split", "drop": "dropped"}


class Plan(NamedTuple):
    """Row `i` holds the stretches from `bounds[i]` to `bounds[i + 1]`."""

    starts: NDArray[np.int64]
    lengths: NDArray[np.int32]
    bounds: NDArray[np.int64]
    counts: dict[str, int]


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
        starts, lengths = np.repeat(starts, pieces) + skipped, np.repeat(lengths, pieces) - skipped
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
    return Plan(starts[order], lengths[order], bounds, counts)

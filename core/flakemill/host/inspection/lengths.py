"""How long a result's documents are."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.host.inspection.categories import Categories
from flakemill.results.contents import MASK, Ids, RowSource, with_ids
from flakemill.tokens import TokenArray

# Records have to be parsed, so only the first of them are measured.
MEASURED_RECORDS = 100_000

_BINS = 12
_CHUNK = 1 << 20
_LABEL_LENGTH = 16


@dataclass
class Lengths:
    """The lengths in one group of tables: for each column and unit, how often each length occurs."""

    seen: dict[tuple[str, str], Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    categories: Categories = field(default_factory=Categories)  # which are counted in the same pass
    complete: bool = True

    def add(self, table: RowSource) -> None:
        tokens = {name: column for name, column in table.columns.items() if isinstance(column, TokenArray)}
        tokens.pop(MASK, None)
        for name, column in tokens.items():
            for start in range(0, len(column), _CHUNK):
                lengths, counts = np.unique(
                    np.diff(column.offsets[start : start + _CHUNK + 1]), return_counts=True
                )
                self.seen[name, "tokens"].update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))
        if not tokens and (table.path or table.unit == "row") and not _all_numbers(table):
            self._add_records(table)

    def _add_records(self, table: RowSource) -> None:
        records = table.records()
        for _, record in islice(records, MEASURED_RECORDS - self.categories.rows):
            self.categories.add(record)
            for name, value in with_ids(record).items():
                if isinstance(value, str):
                    self.seen[name, "characters"][len(value)] += 1
                elif isinstance(value, Ids):
                    self.seen[name, "tokens"][len(value.array)] += 1
        self.complete &= next(records, None) is None

    def histograms(self, limit: int) -> list[dict[str, Any]]:
        """Those of the columns with the most text, in the columns' order."""
        found = [
            {"column": name, "unit": unit, "complete": self.complete, **_histogram(counts)}
            for (name, unit), counts in self.seen.items()
        ]
        # Ids and labels are strings too, and their lengths say nothing.
        texts = [item for item in found if item["unit"] == "tokens" or item["max"] > _LABEL_LENGTH] or found
        largest = sorted(texts, key=lambda item: -item["mean"] * item["count"])[:limit]
        return [item for item in texts if item in largest]


def _all_numbers(table: RowSource) -> bool:
    return bool(table.columns) and all(
        isinstance(column, np.ndarray) and column.dtype.kind not in "OUT" for column in table.columns.values()
    )


def _histogram(seen: Counter[int]) -> dict[str, Any]:
    lengths, counts = np.array(sorted(seen.items()), np.int64).T
    below = np.cumsum(counts)
    count = int(below[-1])
    median, p95 = (int(lengths[np.searchsorted(below, math.ceil(count * part))]) for part in (0.5, 0.95))
    shortest, longest = int(lengths[0]), int(lengths[-1])
    # With a long tail, even steps would put nearly everything in the first bar.
    doubling = longest - shortest > 8 * max(median - shortest, 2 * _BINS)
    edges = _doubling_edges(shortest, longest) if doubling else _even_edges(shortest, longest)
    totals = np.diff(np.concatenate([[0], below])[np.searchsorted(lengths, edges)])
    return {
        "count": count,
        "min": shortest,
        "median": median,
        "mean": round(sum(length * times for length, times in seen.items()) / count, 1),
        "p95": p95,
        "max": longest,
        "bins": [
            {"from": int(start), "to": int(stop) - 1, "count": int(total)}
            for start, stop, total in zip(edges, edges[1:], totals, strict=False)
        ],
    }


def _even_edges(shortest: int, longest: int) -> NDArray[np.int64]:
    """In steps of 1, 2, 5, 10, 20…"""
    least = max((longest - shortest + 1) / _BINS, 1)
    power = 10 ** math.floor(math.log10(least))
    step: int = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return np.arange(shortest // step, longest // step + 2, dtype=np.int64) * step


def _doubling_edges(shortest: int, longest: int) -> NDArray[np.int64]:
    return np.array([(1 << bits) // 2 for bits in range(shortest.bit_length(), longest.bit_length() + 2)])

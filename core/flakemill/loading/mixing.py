"""Interleaves sources in given proportions, as a function of the index."""

import math
import warnings
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real

from flakemill.errors import InvalidTypeError, InvalidValueError

ITEMS_CHECKED = 4096  # of each rank


def checked_weight(weight: object, name: object) -> Fraction:
    if isinstance(weight, bool) or not isinstance(weight, Real):
        raise InvalidTypeError(f"the weight of {name} must be a number, not {weight!r}")
    if not 0 <= float(weight) < math.inf:
        raise InvalidValueError(f"the weight of {name} must be finite and not negative, not {weight}")
    return Fraction(str(weight))  # as written, so that 0.7 and 0.3 mean the same as 7 and 3


def mixed_counts(lengths: Sequence[int], weights: Sequence[Fraction]) -> list[int]:
    """Items of each source in an epoch: the fewest that keep the proportions and leave no item out."""
    scale = max(length / weight for length, weight in zip(lengths, weights, strict=True))
    counts = [round(scale * weight) for weight in weights]
    if sum(counts) >= 2**62:
        raise InvalidValueError("the weights are so far apart that an epoch would have over 2**62 items")
    return counts


def source_of(index: int, counts: Sequence[int]) -> tuple[int, int]:
    """Which source item `index` comes from, and how many items of that source precede it.

    The first source is spread evenly over all places, the second over those that remain, and so on.
    """
    places = sum(counts)
    for source, count in enumerate(counts[:-1]):
        before = index * count // places
        if (index + 1) * count // places > before:
            return source, before
        index, places = index - before, places - count
    return len(counts) - 1, index


class Mixture:
    """A dataset whose items come from one or more sources in turn."""

    _counts: list[int]  # of each source's items in an epoch

    def __len__(self) -> int:
        return sum(self._counts)


def warn_of_lone_sources(dataset: object, ranks: int) -> None:
    """Ranks that take turns at an unshuffled mixture can fall into step with its sources."""
    if not isinstance(dataset, Mixture):
        return
    counts = dataset._counts
    total = sum(counts)
    for rank in range(ranks):
        places = range(rank, total, ranks)[:ITEMS_CHECKED]
        if (total - max(counts)) * len(places) < 2 * total:  # too few for the rank to expect any others
            return
        first = source_of(rank, counts)[0]
        if all(source_of(place, counts)[0] == first for place in places):
            warnings.warn(
                f"without shuffling, rank {rank} of {ranks} gets only source {first} of this mixture, as the "
                "ranks and the sources both take turns; pass shuffle=True to the sampler",
                stacklevel=3,
            )
            return

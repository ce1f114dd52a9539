"""Interleaves sources in given proportions, as a function of the index."""

from collections.abc import Sequence
from fractions import Fraction

from flakemill.errors import InvalidValueError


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

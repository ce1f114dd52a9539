"""Helpers for lists and texts, for every layer."""

from collections.abc import Callable, Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_of(lines: Sequence[str], limit: int) -> list[str]:
    """Up to `limit` of them, and then how many are left out."""
    return [*lines[:limit], f"and {len(lines) - limit:,} more"] if len(lines) > limit else list(lines)


def listed(names: Sequence[str], limit: int) -> str:
    """As in "a, b and 3 more"."""
    return " ".join([", ".join(names[:limit]), *first_of(names, limit)[limit:]])


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items both begin with."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def reached(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> list[str]:
    """These nodes of a graph and all that they lead to, the nearest first."""
    found = list(starts)
    seen = set(found)
    for node in found:
        fresh = [other for other in dict.fromkeys(following(node)) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found

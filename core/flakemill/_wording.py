"""Phrases that the messages of several layers share."""

from collections.abc import Sequence


def first_of(lines: Sequence[str], limit: int) -> list[str]:
    """Up to `limit` of them, and then how many are left out."""
    return [*lines[:limit], f"and {len(lines) - limit:,} more"] if len(lines) > limit else list(lines)


def listed(names: Sequence[str], limit: int) -> str:
    """As in "a, b and 3 more"."""
    return " ".join([", ".join(names[:limit]), *first_of(names, limit)[limit:]])

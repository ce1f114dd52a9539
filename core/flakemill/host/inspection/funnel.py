"""What every step of a pipeline took in, dropped and passed on, from the manifest of its last result."""

from collections import Counter
from pathlib import Path
from typing import Any, TypedDict

from flakemill.formats.partitions import DataFile
from flakemill.formats.splits import USUAL_SPLITS, split_of
from flakemill.results.manifest import Manifest


class Step(TypedDict):
    name: str
    uses: list[str]
    cleaning: list[dict[str, Any]]  # as in a manifest: `operation`, `in`, `out`, `dropped`, perhaps `parts`
    counts: dict[str, int]  # `rows` and `tokens` in its files
    splits: dict[str, int]  # rows, by the split that a file's name tells; known of the last step only


def funnel(manifest: Manifest) -> list[Step]:
    """Each step comes after those that it reads. A dataset that is only a source has no step."""
    upstream = manifest.get("upstream") or {}
    steps = [
        _step(name, upstream[name])
        for name in in_order_of_use(manifest)
        if upstream[name].get("cleaning") or upstream[name].get("counts")
    ]
    return [*steps, _step(str(manifest.get("name") or "").removeprefix("datasets."), manifest)]


def in_order_of_use(manifest: Manifest) -> list[str]:
    """The names in `upstream`, each after those that it reads."""
    upstream = manifest.get("upstream") or {}
    order: dict[str, None] = {}
    entered = set()
    waiting = list(reversed(manifest.get("uses") or []))
    while waiting:  # not by recursion, as a chain may be thousands long
        name = waiting[-1]
        if name in upstream and name not in entered:
            entered.add(name)
            waiting += [used for used in reversed(upstream[name].get("uses") or []) if used not in entered]
        else:
            order.setdefault(waiting.pop())
    return [name for name in order if name in upstream]


def _step(name: str, entry: dict[str, Any]) -> Step:
    splits: Counter[str] = Counter()
    for file, listed in (entry.get("files") or {}).items():
        if "rows" in listed and (split := split_of(DataFile(Path(file), Path()))):
            splits[split] += listed["rows"]
    return {
        "name": name,
        "uses": entry.get("uses") or [],
        "cleaning": entry.get("cleaning") or [],
        "counts": entry.get("counts") or {},
        "splits": dict(splits.most_common()) if splits.keys() & USUAL_SPLITS else {},
    }

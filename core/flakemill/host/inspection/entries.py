"""What `show` reports of the entries of one dataset or training, as data that JSON can hold."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from flakemill.host import output
from flakemill.host.project.plan import family_of
from flakemill.results.history import steps_in_order
from flakemill.results.manifest import Step
from flakemill.results.result import Result

_METRICS = "metrics.json"


def side_by_side(results: Mapping[str, Path | None]) -> dict[str, Any]:
    """`results` has each entry's folder by its owner, or None if it is not built."""
    family = family_of(next(iter(results)))
    folders = {owner.removeprefix(f"{family}."): folder for owner, folder in results.items()}
    return {
        "name": family,
        "entries": {entry: folder and _entry(entry, Result(folder)) for entry, folder in folders.items()},
    }


def _entry(entry: str, result: Result) -> dict[str, Any]:
    steps = steps_in_order(result.manifest) if result.manifest else {}
    return {
        "path": str(result.path),
        # Without the entry, so that a step has one name in all columns.
        "steps": {name.removesuffix(f".{entry}"): _step(step) for name, step in steps.items()},
        "counts": result.manifest.counts if result.manifest else {},
        "metrics": _metrics(result),
    }


def _step(step: Step) -> dict[str, Any]:
    return {"settings": step.configuration or {}, "counts": step.counts, "dropped": dict(step.lost_rows)}


def _metrics(result: Result) -> dict[str, float | str]:
    """By their paths, as in "validation.loss". JSON has no NaN or infinity, so those are text."""
    try:
        content = json.loads(result.files[_METRICS].read_bytes()) if _METRICS in result.files else {}
        numbers = {name: it for name, it in flattened(content) if type(it) in (int, float)}
    except (ValueError, RecursionError) as error:
        output.warning(f"{result.path / _METRICS} is not JSON: {error}")
        return {}
    return {name: it if abs(it) < math.inf else str(it) for name, it in numbers.items()}


def flattened(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flattened(inner, (*path, key))
    else:
        yield ".".join(path), value

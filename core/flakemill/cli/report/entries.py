"""The entries of a dataset or a training as one table, with a column for each."""

import json
from collections.abc import Iterator
from typing import Any

from flakemill.host.inspection.entries import flattened
from flakemill.host.inspection.value_text import clipped


def _number(value: float | str) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}" if isinstance(value, float) else value


def _cells(entry: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for name, step in entry["steps"].items():
        for label, value in flattened(step["settings"]):
            yield name, label, clipped(json.dumps(value, ensure_ascii=False), width=40)
        for reason, count in step["dropped"].items():
            yield name, f"dropped: {reason}", _number(count)
        for unit, count in step["counts"].items():
            yield name, f"{unit} in the result", _number(count)
    for label, value in entry["metrics"].items():
        yield "metrics.json", label, _number(value)


def table(facts: dict[str, Any]) -> list[list[str]]:
    """The first row names the entries. A row of one cell is a heading."""
    sections: dict[str, dict[str, list[str]]] = {}
    for column, entry in enumerate(facts["entries"].values()):
        for title, label, cell in _cells(entry) if entry else ():
            row = sections.setdefault(title, {}).setdefault(label, ["-"] * len(facts["entries"]))
            row[column] = cell
    rows = [["", *facts["entries"]]]
    for title, section in sections.items():
        rows += [[title], *([label, *cells] for label, cells in section.items())]
    return rows

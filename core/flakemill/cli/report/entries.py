"""The entries of a dataset or a training as one table, with a column for each."""

import json
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from flakemill.host import output
from flakemill.host.inspection.entries import flattened
from flakemill.host.inspection.value_text import clipped
from flakemill.host.output import one_line

# By title and label, a cell for each entry.
Sections = dict[str, dict[str, list[str]]]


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


def sections(facts: dict[str, Any]) -> Sections:
    table: Sections = {}
    for column, entry in enumerate(facts["entries"].values()):
        for title, label, cell in _cells(entry) if entry else ():
            row = table.setdefault(title, {}).setdefault(label, ["-"] * len(facts["entries"]))
            row[column] = cell
    return table


def print_entries(facts: dict[str, Any]) -> None:
    heads = [facts["name"], *facts["entries"]]
    table = {
        title: [[f"  {one_line(label)}", *map(one_line, cells)] for label, cells in rows.items()]
        for title, rows in sections(facts).items()
    }
    columns = zip(heads, *(row for rows in table.values() for row in rows), strict=True)
    widths = [max(map(cell_len, column)) for column in columns]

    def line(cells: list[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join([cells[0] + gaps[0], *map(str.__add__, gaps[1:], cells[1:])])

    output.stdout.print(Text(line(heads), "bold"))
    for title, rows in table.items():
        output.stdout.print(Text(f"\n{one_line(title)}", "bold"))
        output.stdout.print("\n".join(map(line, rows)))

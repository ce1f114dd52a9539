"""The report as text."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from flakemill.cli.report import entries, graph, wording
from flakemill.cli.report.charts import Bar, charts
from flakemill.host import output
from flakemill.host.inspection.value_text import clipped
from flakemill.host.output import one_line

_LISTED = 12
_BAR = 24
_INDENTS = {"operation": "", "dropped": "  ", "part": "  "}


def print_report(facts: dict[str, Any]) -> None:
    if "entries" in facts:
        _print_section(facts["name"], _table(entries.table(facts)))
        return
    output.stdout.print(Text(one_line(facts["name"]), "bold"), one_line(facts["path"]))
    _print_section("Origin", _origin(facts))
    _print_section("Files", [*_table(wording.files(facts, _LISTED)), *wording.tokenizers(facts)])
    for title, bars in charts(facts).items():
        _print_section(title, _table(list(map(_bar, bars)), numbers=False))
    _print_section("Samples", [line for sample in facts["samples"] for line in sample_lines(sample)])
    for note in facts["notes"]:
        output.warning(note)


def _print_section(title: str, lines: list[str]) -> None:
    if lines:
        output.stdout.print(Text(f"\n{one_line(title)}", "bold"))
        output.stdout.print("\n".join(f"  {line}" for line in lines))


def padded(cells: Sequence[str], widths: Sequence[int], to_the_right: Sequence[bool]) -> str:
    gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
    columns = zip(cells, gaps, to_the_right, strict=True)
    return "  ".join(gap + cell if right else cell + gap for cell, gap, right in columns).rstrip()


def _table(rows: Sequence[Sequence[str]], *, numbers: bool = True) -> list[str]:
    """A row of one cell is a heading, under which the others are indented."""
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*(row for row in rows if row[1:]), strict=True)]
    to_the_right = [numbers and place > 0 for place in range(len(widths))]
    indent = "" if all(row[1:] for row in rows) else "  "
    return [indent + padded(row, widths, to_the_right) if row[1:] else row[0] for row in rows]


def _origin(facts: dict[str, Any]) -> list[str]:
    pairs, nodes = wording.origin(facts), graph.boxes(facts)
    steps = [
        f"{node.title} <- {', '.join(nodes[place].title for place in node.inputs) or 'nothing'}"
        for node in nodes
        if node.kind != "source"
    ]
    pairs += [("Made from", "\n".join(reversed(steps)))] if facts["uses"] else []
    rows = [
        ("" if number else label, line)
        for label, value in pairs
        for number, line in enumerate(value.expandtabs().split("\n"))
    ]
    return _table(rows, numbers=False)


def _bar(bar: Bar) -> list[str]:
    if bar.kind == "heading":
        return [f"{bar.label}  {bar.figure}".rstrip()]
    kept, lost = ("█", "░") if output.stdout.encoding.startswith("utf") else ("#", ".")
    start, middle, end = (round(_BAR * at) for at in accumulate((bar.start, bar.kept, bar.lost)))
    drawn = " " * start + kept * (middle - start) + lost * (end - middle)
    return [_INDENTS[bar.kind] + bar.label, drawn, bar.figure]


def sample_lines(sample: dict[str, Any]) -> list[str]:
    heading = [f"{sample['file']}, {sample['unit']} {sample['number']}"]
    return _table([heading, *([it["name"], clipped(it["text"])] for it in sample["fields"])], numbers=False)

"""The report as text."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from rich.text import Text

from flakemill._sequences import counted
from flakemill.cli.report import wording
from flakemill.cli.report.summary import size
from flakemill.host import output
from flakemill.host.inspection.facts import Facts
from flakemill.host.inspection.value_text import clipped
from flakemill.host.output import one_line

_LISTED = 12
_BAR = 40
_BARS = 12
_FUNNEL = 24


def print_report(facts: Facts, path: str) -> None:
    output.stdout.print(Text(one_line(facts["name"]), "bold"), one_line(path))
    sections = {
        "Origin": _origin(facts),
        "Files": _files(facts),
        "Rows": _funnel(wording.stages(facts["funnel"])),
        "Lengths": (line for histogram in facts["lengths"] for line in _histogram(histogram)),
        "Categories": (line for category in facts["categories"] for line in _category(category)),
        "Samples": (line for sample in facts["samples"] for line in sample_lines(sample)),
    }
    for title, section in sections.items():
        if lines := list(section):
            output.stdout.print(Text(f"\n{title}", "bold"))
            output.stdout.print(output.printable("\n".join(f"  {line}".rstrip() for line in lines)))
    for note in facts["notes"]:
        output.warning(note)


def _labelled(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = max((len(label) for label, _ in rows), default=0)
    for label, value in rows:
        for number, line in enumerate(value.split("\n")):
            yield f"{'' if number else label:{width}}  {line}"


def _origin(facts: Facts) -> Iterator[str]:
    rows = wording.origin(facts)
    nodes = wording.graph(facts)
    steps = [
        f"{node.title} <- {', '.join(nodes[place].title for place in node.inputs) or 'nothing'}"
        for node in nodes
        if node.kind != "source"
    ]
    rows += [("Made from", "\n".join(reversed(steps)))] if facts["uses"] else []
    rows += wording.upstream_sources(facts) + wording.recipe(facts)
    if facts["toolchain"]:
        versions = [f"{name} {version}" for name, version in wording.tools(facts, main=True)]
        if others := wording.tools(facts, main=False):
            versions.append(f"and {len(others)} more in --json")
        lines = [", ".join(versions[start : start + 4]) for start in range(0, len(versions), 4)]
        rows.append(("Toolchain", f"{facts['toolchain']['name']}: " + ",\n".join(lines)))
    return _labelled(rows)


def _files(facts: Facts) -> Iterator[str]:
    counts, files = facts["counts"], list(facts["files"].items())
    rows = [(one_line(name), entry["size"], entry) for name, entry in files[:_LISTED]]
    if len(files) > _LISTED:
        rows.append((f"and {len(files) - _LISTED:,} more", sum(it["size"] for _, it in files[_LISTED:]), {}))
    if len(files) != 1:
        rows.append((f"in all, {counted(len(files), 'file')}", counts["bytes"], counts))
    yield from _labelled(
        [(name, f"{size(count):>8}  {wording.totals(entry)}") for name, count, entry in rows]
    )
    for it in facts["tokenizers"]:
        yield f"{it['class']} of {counted(it['vocab_size'], 'token')}, fingerprint {it['fingerprint'][:12]}"


def _funnel(stages: list[wording.Stage]) -> Iterator[str]:
    kept, lost = ("█", "░") if output.stdout.encoding.startswith("utf") else ("#", ".")
    indents = {"step": "", "operation": "  ", "dropped": "    ", "part": "    "}
    rows = []
    for stage in stages:
        start, middle, end = (round(_FUNNEL * at) for at in accumulate((stage.start, stage.kept, stage.lost)))
        bar = " " * start + kept * (middle - start) + lost * (end - middle)
        figure = one_line(stage.figure)
        rows.append(
            (
                indents[stage.kind] + one_line(stage.label),
                figure if stage.kind == "step" else f"{bar:{_FUNNEL}}  {figure}",
            )
        )
    return _labelled(rows)


def _category(category: dict[str, Any]) -> Iterator[str]:
    yield one_line(wording.category_title(category))
    yield from _funnel([bar._replace(kind="operation") for bar in wording.category_bars(category)])


def _histogram(histogram: dict[str, Any]) -> Iterator[str]:
    yield f"{one_line(wording.histogram_title(histogram))}, in {histogram['unit']}"
    yield f"  {wording.histogram_summary(histogram)}"
    bins = histogram["bins"]
    step = -(-len(bins) // _BARS)
    runs = [bins[start : start + step] for start in range(0, len(bins), step)]
    bars = {
        wording.bin_label({"from": run[0]["from"], "to": run[-1]["to"]}): sum(item["count"] for item in run)
        for run in runs
    }
    plain = not output.stdout.encoding.startswith("utf")
    for label, count in bars.items():
        bar = ("#" if plain else "█") * -(-_BAR * count // max(bars.values()))
        yield f"  {label:>{max(map(len, bars))}} {bar} {count:,}"


def sample_lines(sample: dict[str, Any]) -> Iterator[str]:
    yield f"{one_line(sample['file'])}, {sample['unit']} {sample['number']}"
    rows = [(f"  {one_line(field['name'])}", one_line(clipped(field["text"]))) for field in sample["fields"]]
    yield from _labelled(rows)

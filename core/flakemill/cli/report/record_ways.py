"""Printing the way of each record that `trace` found."""

from collections.abc import Iterator
from typing import Any

from flakemill.cli.report.dropped_records import other_record, record_lines
from flakemill.host.inspection.value_text import around_difference, as_text, clipped
from flakemill.host.output import one_line

_VERDICTS = {True: "It is in {}.", False: "It is not in {}.", None: "Whether it is in {} cannot be told."}


def print_way(way: dict[str, Any], result: str) -> None:
    lines = ["A record with no id" if way["id"] is None else f"id {clipped(way['id'])}"]
    for step in way["steps"]:
        lines += [f"  {step['step']}", *(f"    {line}" for line in _step(step))]
    print("\n".join(map(one_line, [*lines, _VERDICTS[way["in_result"]].format(result)])))


def _step(step: dict[str, Any]) -> Iterator[str]:
    for it in step["records"]:
        yield f"{_file(it)}, {it['unit']} {it['line']}" + (", unchanged" if it["changes"] == {} else "")
        if it["changes"] is None:
            yield from (line[2:] for line in record_lines(it))
        for name, change in (it["changes"] or {}).items():
            texts = [as_text(value) for value in change.values()]
            shown = around_difference(*texts) if len(texts) == 2 else map(clipped, texts)
            for side, text in zip(change, shown, strict=True):
                yield f"  {'-' if side == 'before' else '+'} {name}: {text}"
    for it in step["documents"]:
        positions = f"positions {it['start']} to {it['stop'] - 1}" if it["stop"] > it["start"] else "empty"
        yield f"{_file(it)}, document {it['document']}, {positions}"
    for drop in step["drops"]:
        value = "" if drop["value"] is None else f", with the value {drop['value']}"
        yield f"{drop['operation']} dropped it as {drop['reason']}{value}"
        if drop["other"]:
            yield from (f"  {other_record(drop)}", *record_lines(drop["other"]))
    yield from filter(None, [step["doubt"]])


def _file(place: dict[str, Any]) -> str:
    return f"{place['file']} (split {place['split']})" if place["split"] else str(place["file"])

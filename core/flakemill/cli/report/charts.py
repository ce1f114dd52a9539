"""The funnel, the lengths and the categories as rows of bars, which the terminal and the page both draw."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from flakemill._sequences import counted
from flakemill.cli.report.wording import source_name, totals
from flakemill.host.inspection.value_text import clipped

_MOST_BARS, _COMMONEST, _MOST_ENCODINGS = 32, 10, 20


class Bar(NamedTuple):
    """It lies `start` from the left, and is `kept` and then `lost` long, as fractions of the width."""

    kind: str  # "heading", "operation", "dropped" or "part"
    label: str
    figure: str
    start: float = 0
    kept: float = 0
    lost: float = 0


def charts(facts: dict[str, Any]) -> dict[str, list[Bar]]:
    return {
        "Rows": _funnel(facts["funnel"]),
        "Lengths": [bar for histogram in facts["lengths"] for bar in _lengths(histogram)],
        "Categories": [bar for category in facts["categories"] for bar in _category(category)],
    }


def _share(part: int, whole: int) -> str:
    fraction = part / whole if whole else 0
    return "<0.1%" if 0 < fraction < 0.0005 else ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


def _distribution(column: dict[str, Any], about: str, counts: list[tuple[str, int]]) -> Iterator[Bar]:
    rows = ("" if column["complete"] else "the first ") + counted(column["count"], "row")
    yield Bar("heading", f"{column['files']}, {column['column']}", f"in {rows}{about}")
    most = max(count for _, count in counts) or 1
    for label, count in counts:
        yield Bar("part", label, f"{count:,} ({_share(count, column['count'])})", 0, count / most)


def _lengths(histogram: dict[str, Any]) -> Iterator[Bar]:
    about = (
        f": median {histogram['median']:,} {histogram['unit']}, mean {histogram['mean']:,}, "
        f"95th percentile {histogram['p95']:,}, range {_range(histogram['min'], histogram['max'])}"
    )
    return _distribution(
        histogram, about, [(_range(it["from"], it["to"]), it["count"]) for it in histogram["bins"]]
    )


def _range(first: int, last: int) -> str:
    return f"{first:,}" if first == last else f"{first:,}–{last:,}"


def _category(category: dict[str, Any]) -> Iterator[Bar]:
    """Of many labels, the rest are summed up."""
    counts = [(_value_name(item), item["count"]) for item in category["values"]]
    if len(counts) > _MOST_BARS:
        counts.sort(key=lambda item: -item[1])
        rest = counts[_MOST_BARS - 1 :]
        counts[_MOST_BARS - 1 :] = [(f"{len(rest):,} others", sum(count for _, count in rest))]
    return _distribution(category, "", counts)


def _value_name(item: dict[str, Any]) -> str:
    value = item["value"]
    if item["label"] is not None:
        return f"{item['label']} ({value})"
    return value if isinstance(value, str) and value.strip() else json.dumps(value)


def _funnel(funnel: list[dict[str, Any]]) -> list[Bar]:
    """Empty if no step counted anything."""
    if not any(step["cleaning"] or step["splits"] for step in funnel):
        return []
    rows = [(step, bar) for step in funnel for bar in _bars_of(step)]
    # A step with several inputs may read a benchmark that is far larger than the data. That bar is cut off.
    scaled = [it for step, it in rows if it.label != "read_records" or len(step["uses"]) < 2]
    most = max(it.start + it.kept + it.lost for it in scaled) or max(it.kept for _, it in rows) or 1
    found = []
    for _, bar in rows:
        start, middle, end = (min(1, at / most) for at in accumulate(bar[3:]))
        found.append(bar._replace(start=start, kept=middle - start, lost=end - middle))
    return found


def _bars_of(step: dict[str, Any]) -> Iterator[Bar]:
    pin = step["source"]
    origins = [source_name(pin), *step["uses"]] if pin and pin.get("form") != "from" else step["uses"]
    yield Bar("heading", step["name"], f"from {', '.join(origins)}" if step["uses"] else "")
    for entry in step["cleaning"]:
        came, went = entry["in"], entry["out"]
        yield Bar("operation", entry["operation"], f"{came:,} in, {went:,} out", 0, went, came - went)
        start = went
        for reason, count in sorted(entry["dropped"].items(), key=lambda item: -item[1]):
            if count:
                yield Bar("dropped", reason, f"{count:,} dropped ({_share(count, came)})", start, 0, count)
            start += count
        yield from _parts(entry.get("parts") or {}, went)
        yield from _encodings(entry.get("encodings") or {})
        for kind, count in (entry.get("redacted") or {}).items():
            if count:
                yield Bar("part", kind, f"{count:,} replaced")
        for kind, count in (entry.get("removed") or {}).items():
            yield Bar("part", kind, f"{count:,} removed")
        for line, count in Counter(entry.get("commonest") or {}).most_common(_COMMONEST):
            yield Bar(
                "part", json.dumps(clipped(line, width=50), ensure_ascii=False), f"in {count:,} documents"
            )
    total = step["counts"].get("rows")
    written = [entry["out"] for entry in step["cleaning"] if entry["operation"] == "write_records"]
    if total is not None and (step["splits"] or written != [total]):
        yield Bar("operation", "in its files", totals(step["counts"]), 0, total)
        yield from _parts(step["splits"], total)


def _encodings(counts: dict[str, int]) -> Iterator[Bar]:
    """Each is counted as "FILE: ENCODING". A rare one comes first, as the likeliest to be a wrong guess."""
    guesses = [guess.rpartition(": ")[::2] for guess in counts]
    shares = Counter(encoding for _, encoding in guesses)
    for file, encoding in sorted(guesses, key=lambda guess: shares[guess[1]])[:_MOST_ENCODINGS]:
        yield Bar("part", file, f"read as {encoding}")
    if more := len(guesses[_MOST_ENCODINGS:]):
        yield Bar("part", f"and {more:,} more", "whose encodings are in --json")


def _parts(parts: dict[str, int], total: int) -> list[Bar]:
    sizes = sorted(parts.items(), key=lambda item: -item[1])
    starts = accumulate((count for _, count in sizes), initial=0)
    return [
        Bar("part", name, f"{count:,} ({_share(count, total)})", start, count)
        for (name, count), start in zip(sizes, starts, strict=False)
    ]

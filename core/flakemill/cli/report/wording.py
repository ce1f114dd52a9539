"""Phrases that the terminal and the page share."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from flakemill._sequences import counted, first_of
from flakemill.host.inspection.value_text import clipped

Pin = dict[str, Any]

_MOST_BARS, _COMMONEST, _MOST_ENCODINGS = 32, 10, 20
_VERSIONS = {"rev": "revision", "hash": "hash"}
_FROZEN = {False: "yes; this tells how its bytes were first made", True: "yes, but its inputs have changed"}
_MAIN_TOOLS = (
    "python",
    "compiler",
    "cython",
    "numpy",
    "pyarrow",
    "pandas",
    "datasets",
    "tokenizers",
    "torch",
)


class GraphBox(NamedTuple):
    """A box of the graph: a download, a dataset that led here, or the result itself."""

    kind: str
    title: str
    detail: str
    inputs: list[int]  # positions of earlier nodes


def source_name(pin: Pin) -> str:
    match pin.get("form"):
        case "local":
            return str(pin.get("path") or pin.get("file") or "local files")
        case "url":
            return str(pin.get("url"))
        case "location":  # which a manifest does not record
            return str(pin.get("location") or "files outside Git")
        case "from":
            return f"the dataset {pin.get('name') or pin.get('from')}"
    return f"hf://{pin.get('repoType')}s/{pin.get('repo')}"


def origin(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """Where the data came from, as labels and values."""
    pin = facts["source"] or {}
    rows = [
        ("Source", source_name(pin) if pin else "none" if facts["prepared"] else "not recorded: no manifest"),
        ("Revision", pin.get("rev")),
        ("Selected", ", ".join(pin.get("include") or [])),
        ("Source hash", pin.get("hash")),
        ("Pinned", pin.get("files") and f"{counted(len(pin['files']), 'file')}, each by its hash"),
        ("Reads", ", ".join(name for name in facts["uses"] if name != pin.get("name"))),
        ("Frozen", facts["frozen"] and _FROZEN[facts["frozen"]["stale"]]),
        ("Shards", facts["shards"] and f"{len(facts['shards']):,}"),
    ]
    return [(label, str(value)) for label, value in rows if value]


def upstream_sources(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """The pinned sources of the datasets that led here, in full."""
    pins = {name: entry.get("source") or {} for name, entry in facts["upstream"].items()}
    return [
        (f"Source of {name}", "\n".join([source_name(pin), *versions]))
        for name, pin in pins.items()
        if (versions := [f"{label} {pin[key]}" for key, label in _VERSIONS.items() if pin.get(key)])
    ]


def _hashed_files(files: list[tuple[str, str]]) -> str:
    return "\n".join(first_of([f"{name} ({digest[:12]})" for name, digest in files], 8))


def recipe(facts: dict[str, Any]) -> list[tuple[str, str]]:
    configuration = facts["configuration"]
    rows = [
        ("Scripts", _hashed_files(list(facts["scripts"].items()))),
        ("Modules", _hashed_files([file for folder in facts["pythonPath"] for file in folder.items()])),
        ("Commands", (facts["commands"] or "").strip()),
        (
            "Variables",
            "\n".join(name if value is None else f"{name}={value}" for name, value in facts["env"].items()),
        ),
        ("Configuration", configuration is not None and json.dumps(configuration, ensure_ascii=False)),
        ("GPU", facts["gpu"]),
    ]
    return [(label, str(value)) for label, value in rows if value]


def tools(facts: dict[str, Any], *, main: bool) -> list[tuple[str, str]]:
    """The tools that most often decide a result's bytes, or all the others."""
    versions = (facts["toolchain"] or {}).get("versions", {})
    names = _MAIN_TOOLS if main else [name for name in versions if name not in _MAIN_TOOLS]
    return [(name, str(versions[name])) for name in names if name in versions]


def totals(counts: dict[str, int]) -> str:
    return ", ".join(counted(counts[key], key[:-1]) for key in ("rows", "tokens") if key in counts)


def histogram_title(histogram: dict[str, Any]) -> str:
    column = histogram["column"]
    return str(histogram["files"] + ("" if column in ("text", "value") else f", {column}"))


def histogram_summary(histogram: dict[str, Any]) -> str:
    rows = ("" if histogram["complete"] else "The first ") + counted(histogram["count"], "row")
    return (
        f"{rows}: median {histogram['median']:,}, mean {histogram['mean']:,}, "
        f"95th percentile {histogram['p95']:,}, range {histogram['min']:,}–{histogram['max']:,}"
    )


def category_title(category: dict[str, Any]) -> str:
    rows = ("" if category["complete"] else "the first ") + counted(category["count"], "row")
    return f"{category['files']}, {category['column']}, in {rows}"


def category_bars(category: dict[str, Any]) -> list["Stage"]:
    """With lengths as fractions of the longest. Of many labels, the rest are summed up."""
    counts = [(_value_name(item), item["count"]) for item in category["values"]]
    if len(counts) > _MOST_BARS:
        counts.sort(key=lambda item: -item[1])
        rest = counts[_MOST_BARS - 1 :]
        counts[_MOST_BARS - 1 :] = [(f"{len(rest):,} others", sum(count for _, count in rest))]
    most = max(count for _, count in counts) or 1
    return [
        Stage("part", name, f"{count:,} ({share(count, category['count'])})", 0, count / most)
        for name, count in counts
    ]


def _value_name(item: dict[str, Any]) -> str:
    value = item["value"]
    if item["label"] is not None:
        return f"{item['label']} ({value})"
    return value if isinstance(value, str) and value.strip() else json.dumps(value)


def bin_label(item: dict[str, int]) -> str:
    return f"{item['from']:,}" + ("" if item["from"] == item["to"] else f"–{item['to']:,}")


def share(part: int, whole: int) -> str:
    fraction = part / whole if whole else 0
    return "<0.1%" if 0 < fraction < 0.0005 else ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


class Stage(NamedTuple):
    """A row of the funnel. Its bar lies `start` from the left, and is `kept` and then `lost` long."""

    kind: str  # "step", "operation", "dropped" or "part"
    label: str
    figure: str
    start: float = 0
    kept: float = 0
    lost: float = 0


def stages(funnel: list[dict[str, Any]]) -> list[Stage]:
    """With lengths as fractions of the width. Empty if no step counted anything."""
    if not any(step["cleaning"] or step["splits"] for step in funnel):
        return []
    rows = [(step, stage) for step in funnel for stage in _stages_of(step)]
    # A step with several inputs may read a benchmark that is far larger than the data. That bar is cut off.
    scaled = [it for step, it in rows if it.label != "read_records" or len(step["uses"]) < 2]
    most = max(it.start + it.kept + it.lost for it in scaled) or max(it.kept for _, it in rows) or 1
    found = []
    for _, stage in rows:
        start, middle, end = (min(1, at / most) for at in accumulate(stage[3:]))
        found.append(stage._replace(start=start, kept=middle - start, lost=end - middle))
    return found


def _stages_of(step: dict[str, Any]) -> Iterator[Stage]:
    pin = step["source"]
    origins = [source_name(pin), *step["uses"]] if pin and pin.get("form") != "from" else step["uses"]
    yield Stage("step", step["name"], f"from {', '.join(origins)}" if step["uses"] else "")
    for entry in step["cleaning"]:
        came, went = entry["in"], entry["out"]
        yield Stage("operation", entry["operation"], f"{came:,} in, {went:,} out", 0, went, came - went)
        start = went
        for reason, count in sorted(entry["dropped"].items(), key=lambda item: -item[1]):
            if count:
                yield Stage("dropped", reason, f"{count:,} dropped ({share(count, came)})", start, 0, count)
            start += count
        yield from _parts(entry.get("parts") or {}, went)
        yield from _encodings(entry.get("encodings") or {})
        for kind, count in (entry.get("redacted") or {}).items():
            if count:
                yield Stage("part", kind, f"{count:,} replaced")
        for kind, count in (entry.get("removed") or {}).items():
            yield Stage("part", kind, f"{count:,} removed")
        for line, count in Counter(entry.get("commonest") or {}).most_common(_COMMONEST):
            yield Stage(
                "part", json.dumps(clipped(line, width=50), ensure_ascii=False), f"in {count:,} documents"
            )
    total = step["counts"].get("rows")
    written = [entry["out"] for entry in step["cleaning"] if entry["operation"] == "write_records"]
    if total is not None and (step["splits"] or written != [total]):
        yield Stage("operation", "in its files", totals(step["counts"]), 0, total)
        yield from _parts(step["splits"], total)


def _encodings(counts: dict[str, int]) -> Iterator[Stage]:
    """Each is counted as "FILE: ENCODING". A rare one comes first, as the likeliest to be a wrong guess."""
    guesses = [guess.rpartition(": ")[::2] for guess in counts]
    shares = Counter(encoding for _, encoding in guesses)
    for file, encoding in sorted(guesses, key=lambda guess: shares[guess[1]])[:_MOST_ENCODINGS]:
        yield Stage("part", file, f"read as {encoding}")
    if more := len(guesses[_MOST_ENCODINGS:]):
        yield Stage("part", f"and {more:,} more", "whose encodings are in --json")


def _parts(parts: dict[str, int], total: int) -> list[Stage]:
    sizes = sorted(parts.items(), key=lambda item: -item[1])
    starts = accumulate((count for _, count in sizes), initial=0)
    return [
        Stage("part", name, f"{count:,} ({share(count, total)})", start, count)
        for (name, count), start in zip(sizes, starts, strict=False)
    ]


def graph(facts: dict[str, Any]) -> list[GraphBox]:
    """Every node comes after those that it was made from, and the result is the last."""
    nodes: list[GraphBox] = []
    places: dict[str, int] = {}

    def add(kind: str, title: str, entry: dict[str, Any]) -> int:
        inputs = [places[name] for name in entry.get("uses") or [] if name in places]
        if (pin := entry.get("source")) and pin.get("form") != "from":
            detail = f"revision {pin['rev'][:12]}" if pin.get("rev") else pin.get("hash") or ""
            nodes.append(GraphBox("source", source_name(pin), detail, []))
            inputs.append(len(nodes) - 1)
        content = entry.get("content") and f"content hash {entry['content'][:12]}"
        nodes.append(GraphBox(kind, title, totals(entry.get("counts") or {}) or content or "", inputs))
        return len(nodes) - 1

    for name, entry in facts["upstream"].items():
        places[name] = add("dataset", name, entry)
    add("result", facts["name"].removeprefix("datasets."), facts)
    return nodes

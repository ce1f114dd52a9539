"""The geometry of the page's charts. Widths are in per cent and heights in pixels, so text never scales."""

import math
from typing import Any

from flakemill.cli.report.wording import GraphBox, Stage, bin_label
from flakemill.host.inspection.lengths import round_step

PLOT_HEIGHT = 120
NODE_HEIGHT = 46
NODE_PITCH = 66

_TICKS = 6
_LANE = 12


def compact(count: int) -> str:
    """A short label for a round number, which is exact."""
    for suffix, unit in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= unit and count % (unit // 10) == 0:
            return f"{count / unit:g}{suffix}"
    return f"{count:,}"


def histogram(facts: dict[str, Any]) -> dict[str, Any]:
    bins = facts["bins"]
    step = round_step(max(item["count"] for item in bins) / 4)
    top = step * math.ceil(max(item["count"] for item in bins) / step)
    width = 100 / max(len(bins), _TICKS)
    span = bins[0]["to"] - bins[0]["from"] + 1
    if facts["scale"] == "even":
        every = round_step(len(bins) * span / _TICKS)
        labelled = [item["from"] % every == 0 for item in bins]
    else:
        labelled = [place % math.ceil(len(bins) / _TICKS) == 0 for place in range(len(bins))]
    # A bar for a single length stands over its label; any other starts at it.
    shift = 0.5 if facts["scale"] == "even" and span == 1 else 0
    return {
        "bars": [
            {
                "x": round((place + 0.06) * width, 2),
                "width": round(0.88 * width, 2),
                "height": max(1.0, round(PLOT_HEIGHT * item["count"] / top, 1)),
                "title": f"{bin_label(item)} {facts['unit']}: {item['count']:,}",
            }
            for place, item in enumerate(bins)
            if item["count"]
        ],
        "ticks": [
            (round((place + shift) * width, 2), compact(item["from"]))
            for place, item in enumerate(bins)
            if labelled[place]
        ],
        "levels": [(round(PLOT_HEIGHT * (1 - at / top)), compact(at)) for at in range(0, top + 1, step)],
    }


def bars(stage: Stage) -> list[tuple[str, float, float]]:
    """The class, place and width of each. The least loss stays visible."""
    found = []
    for kind, start, length in (
        ("kept", stage.start, stage.kept),
        ("lost", stage.start + stage.kept, stage.lost),
    ):
        width = max(0.3, round(100 * length, 2))
        found += [(kind, round(min(100 * start, 100 - width), 2), width)] if length else []
    return found


def edges(nodes: list[GraphBox]) -> dict[str, Any]:
    """Arrows for boxes in one column: straight to the next box, and through a gutter to a later one."""
    long = sorted(
        ((start, stop) for stop, node in enumerate(nodes) for start in node.inputs if stop > start + 1),
        key=lambda edge: (edge[1] - edge[0], edge),
    )
    lanes: dict[tuple[int, int], int] = {}
    for start, stop in long:
        # Arrows into one box share a lane.
        taken = {
            lane for (top, bottom), lane in lanes.items() if bottom != stop and top < stop and start < bottom
        }
        lanes[start, stop] = min(set(range(1, len(taken) + 2)) - taken)
    gutter = (max(lanes.values()) + 1) * _LANE if lanes else 0
    paths = [
        f"M{gutter + 24} {stop * NODE_PITCH - NODE_PITCH + NODE_HEIGHT}V{stop * NODE_PITCH - 1}"
        for stop, node in enumerate(nodes)
        if stop - 1 in node.inputs
    ]
    for (start, stop), lane in lanes.items():
        x = gutter - lane * _LANE - 8
        leave, arrive = start * NODE_PITCH + NODE_HEIGHT * 2 // 3, stop * NODE_PITCH + NODE_HEIGHT // 3
        paths.append(f"M{gutter} {leave}H{x + 6}q-6 0 -6 6V{arrive - 6}q0 6 6 6H{gutter - 1}")
    return {"gutter": gutter, "paths": paths, "height": len(nodes) * NODE_PITCH - NODE_PITCH + NODE_HEIGHT}

"""The datasets and sources that led to a result, as boxes in one column. Lengths are in pixels."""

from typing import Any, NamedTuple

from flakemill.cli.report.wording import source_name, totals

NODE_HEIGHT = 46
NODE_PITCH = 66

_LANE = 12


class GraphBox(NamedTuple):
    """A box of the graph: a download, a dataset that led here, or the result itself."""

    kind: str
    title: str
    detail: str
    inputs: list[int]  # positions of earlier nodes


def boxes(facts: dict[str, Any]) -> list[GraphBox]:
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

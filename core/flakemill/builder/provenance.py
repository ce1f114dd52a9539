"""The part of a manifest that says where the data came from."""

from pathlib import Path
from typing import Any

import msgspec

from flakemill._files import write_json
from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.exact import with_floats
from flakemill.builder.narhash import nar_hash, sri
from flakemill.results.history import brief_pin, summary_of, whole_manifest
from flakemill.results.manifest import NAME, VERSION, Step


def provenance(attributes: Attributes, *, is_shard: bool = False) -> dict[str, Any]:
    """The manifest's `source`, `uses`, `upstream` and `earlier`, from what provenance.nix hands over.

    A shard leaves the earlier steps to the gathered result.
    """
    if "origin" in attributes:  # on record, since a frozen dataset depends on nothing but its content
        origin = with_floats(attributes["origin"])
        return dict(origin, upstream=msgspec.convert(origin["upstream"], dict[str, Step]), earlier=[])
    source = attributes["source"]
    used = {item["pin"]["name"]: item for item in attributes["inputs"].values()}
    stored = {info["path"]: info["narHash"] for info in attributes["stored"]}
    pin = source["pin"] if source else None
    if source and pin and pin["form"] == "from":
        used |= source.get("members") or {pin["name"]: source}
        pin = {"form": "from", "name": pin["name"]}
    elif pin:
        pin = _hashed(pin, source, stored)

    upstream: dict[str, Step] = {}
    earlier = set()
    for name, item in {} if is_shard else used.items():
        declared = item["pin"].get("declared")
        while declared and declared["form"] == "from":  # a dataset that only names another
            upstream[name] = Step(source=brief_pin(declared), uses=[declared["name"]])
            name, declared = declared["name"], declared.get("declared")
        if declared:
            upstream[name] = Step(source=brief_pin(_hashed(declared, item, stored)))
        elif "summary" in item:
            earlier.add(Path(item["summary"]).name)
        else:
            upstream |= summary_of(name, whole_manifest(Path(item["folder"]))).upstream
    return {"source": pin, "uses": sorted(used), "upstream": upstream, "earlier": sorted(earlier)}


def _hashed(pin: dict[str, Any], item: dict[str, Any], stored: dict[str, str]) -> dict[str, Any]:
    """A local source is the only kind whose pin does not come with a hash."""
    if pin["form"] != "local":
        return pin
    if item.get("content"):
        return pin | {"hash": sri(stored[item["content"]])}
    # Of a source with links in it, Nix has hashed only the single files.
    return pin | {"hash": nar_hash(item["folder"], follow_links=True)} if item["folder"] else pin


def build(attributes: Attributes, out: Path) -> None:
    """A result that holds only the origin of a sharded dataset, for `flakemill freeze` to record."""
    origin = {key: value for key, value in provenance(attributes).items() if key != "earlier"}
    write_json(out / NAME, {"version": VERSION, "origin": msgspec.to_builtins(origin), "files": {}})


if __name__ == "__main__":
    run_builder(build)

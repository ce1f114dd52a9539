"""The part of a manifest that says where the data came from."""

from pathlib import Path
from typing import Any

from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.exact import with_floats
from flakemill.builder.narhash import nar_hash, sri
from flakemill.results.manifest import Manifest, content_digest, read_manifest, write_manifest

# What a result repeats of each step before it. A manifest of an earlier release may lack some.
_STORY = ("flakemill", "uses", "commands", "env", "scripts", "pythonPath", "counts", "cleaning")


def provenance(attributes: Attributes) -> Manifest:
    """The manifest's `source`, `uses` and `upstream`, from the attributes in prepare/steps/provenance.nix."""
    if "origin" in attributes:  # on record, since a frozen dataset depends on nothing but its content
        return dict(with_floats(attributes["origin"]))
    source, used = attributes["source"], dict(attributes["inputs"])
    stored = {info["path"]: info["narHash"] for info in attributes["stored"]}
    pin = source["pin"] if source else None
    if source and pin and pin["form"] == "from":
        used[pin["name"]] = source
        pin = {"form": "from", "name": pin["name"]}
    elif pin:
        pin = _hashed(pin, source, stored)

    upstream: dict[str, Any] = {}
    for name, item in used.items():
        if "declared" in item["pin"]:
            upstream[name] = {"source": _brief(_hashed(item["pin"]["declared"], item, stored)), "uses": []}
            continue
        manifest = read_manifest(Path(item["folder"]))
        upstream |= manifest["upstream"]
        upstream[name] = {
            "source": _brief(manifest["source"]),
            **{key: manifest[key] for key in _STORY if key in manifest},
            "content": content_digest(manifest["files"]),
        }
    return {"source": pin, "uses": sorted(used), "upstream": upstream}


def _hashed(pin: dict[str, Any], item: dict[str, Any], stored: dict[str, str]) -> dict[str, Any]:
    """A local source is the only kind whose pin does not come with a hash."""
    if pin["form"] != "local":
        return pin
    if item.get("content"):
        return pin | {"hash": sri(stored[item["content"]])}
    # Of a source with links in it, Nix has hashed only the single files.
    return pin | {"hash": nar_hash(item["folder"], follow_links=True)} if item["folder"] else pin


def _brief(pin: dict[str, Any] | None) -> dict[str, Any] | None:
    """A pin without its list of files, which every shard downstream would otherwise repeat."""
    return pin and {key: value for key, value in pin.items() if key not in ("files", "declared")}


def build(attributes: Attributes, out: Path) -> None:
    """A result that holds only the origin of a sharded dataset, for `flakemill freeze` to record."""
    out.mkdir()
    write_manifest(out, {"origin": provenance(attributes), "files": {}})


if __name__ == "__main__":
    run_builder(build)

"""The builder that joins a step's shards into one result, with links and one manifest."""

from pathlib import Path
from typing import Any

from flakemill.artifacts.manifest import read_manifest, total_counts, write_manifest
from flakemill.builder import accounts
from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.provenance import provenance
from flakemill.builder.workspace import link_files
from flakemill.records.formats.names import format_of


def gather(attributes: Attributes, out: Path) -> None:
    shards = attributes["shards"]
    manifests = {shard: read_manifest(Path(folder)) for shard, folder in sorted(shards.items())}
    files: dict[str, dict[str, Any]] = {}
    for shard, manifest in manifests.items():
        link_files({name: Path(shards[shard], name) for name in manifest["files"]}, out / "shards" / shard)
        files |= {f"shards/{shard}/{name}": entry for name, entry in manifest["files"].items()}

    parts = list(manifests.values())
    if any(format_of(name) in ("parquet", "jsonl") for name in files):  # PyArrow takes a while to load
        from flakemill.builder.shard_schemas import agree

        agree(out, files, parts[0]["name"])
    origin = provenance(attributes)
    if (parts[0]["source"] or {}).get("form") == "local":  # split by file, so nothing has hashed it whole
        origin["source"]["files"] = {part["source"]["file"]: part["source"]["hash"] for part in parts}
    totals = {
        "shards": list(manifests),
        "sandboxed": all(part["sandboxed"] for part in parts),
        "files": files,
        "counts": total_counts(files),
        **accounts.of_shards(shards, manifests, out),
    }
    shared = {key: value for key, value in parts[0].items() if key not in ("passes", "ledger")}
    write_manifest(out, shared | origin | totals)


if __name__ == "__main__":
    run_builder(gather)

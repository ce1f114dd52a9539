"""The builder that joins a step's shards into one result, with links and one manifest."""

from pathlib import Path
from typing import Any

from flakemill.builder import accounts, log
from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.provenance import provenance
from flakemill.builder.workspace import link_files
from flakemill.formats.names import format_of
from flakemill.results.manifest import read_manifest, total_counts, write_manifest


def gather(attributes: Attributes, out: Path) -> None:
    shards = attributes["shards"]
    manifests = {shard: read_manifest(Path(folder)) for shard, folder in sorted(shards.items())}
    files: dict[str, dict[str, Any]] = {}
    for shard, manifest in manifests.items():
        link_files({name: Path(shards[shard], name) for name in manifest["files"]}, out / "shards" / shard)
        files |= {f"shards/{shard}/{name}": entry for name, entry in manifest["files"].items()}

    parts = list(manifests.values())
    warnings = []
    if any(format_of(name) in ("parquet", "jsonl", "csv", "tsv") for name in files):
        from flakemill.builder.shard_schemas import agree  # PyArrow takes a while to load

        warnings = agree(out, files)
    for warning in warnings:
        log.say(f"warning: {parts[0]['name']}: {warning}")
    warnings += [f"shard {name}: {it}" for name, part in manifests.items() for it in part.get("warnings", ())]
    origin = provenance(attributes)
    if (parts[0]["source"] or {}).get("form") == "local":  # split by file, so nothing has hashed it whole
        origin["source"]["files"] = {part["source"]["file"]: part["source"]["hash"] for part in parts}
    totals = {
        "shards": list(manifests),
        "sandboxed": all(part["sandboxed"] for part in parts),
        "files": files,
        "counts": total_counts(files),
        **({"warnings": warnings} if warnings else {}),  # a log is seen once, and a result is used for long
        **accounts.of_shards(shards, manifests, out),
    }
    shared = {key: value for key, value in parts[0].items() if key not in ("passes", "ledger")}
    write_manifest(out, shared | origin | totals)


if __name__ == "__main__":
    run_builder(gather)

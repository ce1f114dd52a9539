"""`src.from` as a list: links to the shards of several datasets, with a manifest for their order."""

from pathlib import Path

from flakemill.builder.attributes import Attributes
from flakemill.builder.provenance import provenance
from flakemill.builder.workspace import link_files
from flakemill.corpus.source_shards import SourceShard
from flakemill.formats.descriptions import within
from flakemill.results.layout import contents_of_shards
from flakemill.results.manifest import NAME, FileEntry, Manifest
from flakemill.results.measure import measure
from flakemill.results.result import Result


def _manifest_of(shard: SourceShard) -> Manifest:
    """A step's result needs only its manifest here. A dataset that is only its source has to be read."""
    if (shard.folder / NAME).is_file() and (own := Manifest.read(shard.folder)).tables is not None:
        return own
    result = Result(shard.folder)
    data = {str(file.path.relative_to(shard.folder)) for file in shard.files} if result.tables else set()
    return Manifest(
        files={name: FileEntry.of(path, **measure(path)) for name, path in result.files.items()},
        tables=within(shard.tables, "", data),
        tokens=result.token_tables,
        pickles=result.pickle_tables,
    )


def link_shards(phase: Attributes) -> None:
    out, parts = Path(phase["outputs"]["out"]), {}
    for given in phase["shards"]:
        shard = SourceShard(given)
        part = parts[shard.id] = _manifest_of(shard)
        links = given["source"].get("links") or {name: shard.folder / name for name in part.files}
        link_files(links, out / "shards" / shard.id)
    Manifest(
        name=phase["owner"],
        sandboxed=all(part.sandboxed is not False for part in parts.values()),
        **contents_of_shards(parts),
        **provenance(phase),
    ).write(out)

"""The builder that joins a step's shards into one result, with links and one manifest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from flakemill.builder import accounts, gathered_card, shard_schemas
from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.finish import require_rows
from flakemill.builder.provenance import provenance
from flakemill.builder.workspace import link_files
from flakemill.errors import BuildError, FlakemillError
from flakemill.formats.folder_checks import check_names, require_whole_sets
from flakemill.formats.names import format_of
from flakemill.formats.tables import in_order
from flakemill.records.accounts.passes import ABSENT
from flakemill.results import layout
from flakemill.results.manifest import FileEntry, Manifest


class Gathering(NamedTuple):
    """All that follows from the shards' manifests, without their data."""

    manifest: Manifest
    narrower: dict[str, Any]  # the Parquet files that need a copy with this Arrow schema
    card: str | None  # for `datasets`


def plan_gathering(shards: Mapping[str, Manifest]) -> Gathering:
    """`shards` are in reading order. Raises a BuildError if their files fit no one schema."""
    lacked = [{label for kind, label, *_ in it.passes if kind == ABSENT} for it in shards.values()]
    if asked := set.intersection(*lacked):
        raise BuildError(f"The script reads {min(asked)}, which no shard of the source has. Mend the name.")
    manifest = replace(
        next(iter(shards.values())),
        **layout.contents_of_shards(shards),
        sandboxed=all(part.sandboxed for part in shards.values()),
        # A log is seen once, and a result is used for long.
        warnings=[f"shard {shard}: {text}" for shard, part in shards.items() for text in part.warnings],
        schemas={},
        passes=[],
        ledger={},
    )
    schemas = {f"shards/{id}/{name}": it for id, part in shards.items() for name, it in part.schemas.items()}
    narrower: dict[str, Any] = {}
    groups, untold_shape = _alike_files(manifest), None
    for group in groups:
        filled = [name for name in group if name in schemas and manifest.files[name].rows != 0]
        if format_of(group[0]) in ("parquet", "arrow"):
            stored = {name: schemas[name].arrow for name in group if name in schemas}
            narrower |= shard_schemas.narrower_files(stored, filled)
        elif filled:
            shape = shard_schemas.common_shape({name: schemas[name].shape for name in filled})
            if schemas[filled[0]].is_late or schemas[filled[0]].shape != shape:
                untold_shape = shape
    # One card speaks for the whole folder.
    return Gathering(manifest, narrower, _card(manifest, untold_shape) if len(groups) == 1 else None)


def _alike_files(manifest: Manifest) -> list[list[str]]:
    """The groups of files that are to have one schema, whatever their split."""
    kinds: dict[object, list[str]] = {}
    for table in manifest.tables or ():
        for name in table.files:
            kinds.setdefault((table.config, format_of(name)), []).append(name)
    return [group for names in kinds.values() for group in layout.by_series(names).values()]


def _card(manifest: Manifest, shape: Any) -> str | None:
    filled = (
        replace(table, files=tuple(name for name in table.files if manifest.files[name].rows != 0))
        for table in manifest.tables or ()
    )
    tables = [table for table in filled if table.files]
    is_untold = any(it.split or it.config or list(it.files) != in_order(it.files) for it in tables)
    return gathered_card.card(tables, shape) if is_untold or shape else None


def _read_shard(folder: Path) -> Manifest:
    """One that an earlier release froze does not say how its files form tables."""
    manifest = Manifest.read(folder)
    if manifest.tables is None:
        manifest = layout.with_tables(manifest, folder)
        manifest.schemas = shard_schemas.schemas_in(folder, manifest)
    return manifest


def gather(attributes: Attributes, out: Path) -> None:
    folders = attributes["shards"]
    shards = {shard: _read_shard(Path(folders[shard])) for shard in attributes["order"]}
    for shard, part in shards.items():
        link_files({name: Path(folders[shard], name) for name in part.files}, out / "shards" / shard)
    first = next(iter(shards.values()))
    try:
        check_names(source_files := attributes.get("sourceFiles", ()))
        require_whole_sets(source_files, "The source", may_be_sample=True)
        manifest, narrower, card = plan_gathering(shards)
        for name, schema in narrower.items():
            shard_schemas.widen(out, name, schema)
            manifest.files[name] = FileEntry.of(out / name, rows=manifest.files[name].rows or 0)
    except FlakemillError as error:
        raise BuildError(f"{first.name}: {error}") from None
    if card:
        (out / gathered_card.NAME).write_text(card, encoding="utf-8")
        manifest.files[gathered_card.NAME] = FileEntry.of(out / gathered_card.NAME)

    origin = provenance(attributes)
    pins = [part.source for part in shards.values() if part.source and "file" in part.source]
    if pins and "members" not in (
        attributes.get("source") or {}
    ):  # split by file, so nothing hashed it whole
        origin["source"]["files"] = {pin["file"]: pin["hash"] for pin in pins}
    manifest = replace(manifest, **origin, **accounts.of_shards(folders, shards, out))
    if not attributes.get("allowEmpty", True):
        require_rows(manifest, attributes["option"])
    manifest.write(out)


if __name__ == "__main__":
    run_builder(gather)

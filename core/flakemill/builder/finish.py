"""Measuring the files that a step or a shard made, and writing its manifest."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from flakemill.builder.shard_schemas import schemas_in
from flakemill.formats.tables import Table
from flakemill.results.layout import with_tables
from flakemill.results.manifest import Manifest, total_counts
from flakemill.results.measure import measure


def finish(out: Path, manifest: Manifest, *, is_shard: bool, source: Sequence[Table] = ()) -> None:
    """`manifest` has all but what is found here: the files' counts, their tables and a shard's schemas.

    `source` has the tables that a shard was given. Its files belong to their split, unless they name one.
    """
    files = {name: replace(entry, **measure(out / name)) for name, entry in manifest.files.items()}
    manifest = with_tables(replace(manifest, files=files, counts=total_counts(files.values())), out, source)
    replace(manifest, schemas=schemas_in(out, manifest) if is_shard else {}).write(out)

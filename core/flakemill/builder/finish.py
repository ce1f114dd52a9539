"""Measuring the files that a step or a shard made, and writing its manifest."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from flakemill.builder.shard_schemas import schemas_in
from flakemill.errors import BuildError
from flakemill.formats.tables import Table
from flakemill.results.layout import with_tables
from flakemill.results.manifest import Manifest, total_counts
from flakemill.results.measure import measure

# A file that flakemill cannot count may be the data if it is this large. A smaller one is taken for notes.
_UNCOUNTED_DATA = 1 << 20


def finish(out: Path, manifest: Manifest, *, is_shard: bool, source: Sequence[Table] = ()) -> Manifest:
    """`manifest` has all but what is found here: the files' counts, their tables and a shard's schemas.

    `source` has the tables that a shard was given. Its files belong to their split, unless they name one.
    """
    files = {name: replace(entry, **measure(out / name)) for name, entry in manifest.files.items()}
    manifest = with_tables(replace(manifest, files=files, counts=total_counts(files.values())), out, source)
    replace(manifest, schemas=schemas_in(out, manifest) if is_shard else {}).write(out)
    return manifest


def require_rows(manifest: Manifest, option: str) -> None:
    """Refuse a whole result that has no rows, unless its counts show that it read records."""
    has_read = any(entry["operation"] == "read_records" and entry["in"] for entry in manifest.cleaning)
    has_data = any(
        it.rows or it.tokens or (it.rows is None and it.size >= _UNCOUNTED_DATA)
        for it in manifest.files.values()
    )
    if manifest.source and manifest.counts and not has_read and not has_data:
        raise BuildError(
            f"{option}: the result has no rows, and the commands read no record with read_records. "
            "Check which files and which split they take from $dataset. "
            "If no rows are right, add `allowEmpty = true;`."
        )

"""Result folders made without Nix."""

import hashlib

from flakemill.results.manifest import NAME, total_counts, write_manifest
from flakemill.results.measure import measure


def make_result(folder, files=None, **fields):
    """Write `files` into `folder`, and a manifest that lists all that is there."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    listed = {
        path.relative_to(folder).as_posix(): {
            "size": path.stat().st_size,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            **measure(path),
        }
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.name != NAME
    }
    write_manifest(
        folder, {"name": "datasets.test", "files": listed, "counts": total_counts(listed), **fields}
    )
    return folder

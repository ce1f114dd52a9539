"""Putting a build's downloads into the store before Nix looks for them.

A fetch on the host has the user's token, proxies and CA bundle, none of which a Nix daemon has.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from flakemill.host import nix

_PATHS_PER_CALL = 4000  # well inside the limit on a command line


def fetch_missing(downloads: Sequence[dict[str, Any]], roots: Path) -> None:
    """Fetch what the store lacks, and keep all of `downloads` from the garbage collector."""
    by_path = {download["storePath"]: download for download in downloads}
    missing = {path for batch in _batches(list(by_path)) for path in nix.missing(batch)}
    if missing:
        from flakemill.host.build.source_cache import add_to_store  # slow to import

        add_to_store([download for path, download in by_path.items() if path in missing])
    if by_path:
        owners = " ".join(sorted({download["owner"] for download in downloads}))
        _keep(list(by_path), roots, f"source-{hashlib.sha256(owners.encode()).hexdigest()[:12]}")


def _batches(paths: list[str]) -> Iterator[list[str]]:
    return (paths[start : start + _PATHS_PER_CALL] for start in range(0, len(paths), _PATHS_PER_CALL))


def _keep(paths: list[str], roots: Path, prefix: str) -> None:
    """Make these the only roots under `prefix`, so that data pinned earlier can be collected."""
    roots.mkdir(parents=True, exist_ok=True)
    current = set()
    for number, batch in enumerate(_batches(paths)):
        link = roots.absolute() / f"{prefix}.{number}"
        made = nix.run("nix-store", "--realise", *batch, "--add-root", str(link), "--indirect")
        current |= {Path(line).name for line in made.splitlines()}
    for link in roots.glob(f"{prefix}.*"):
        if link.name not in current:
            link.unlink(missing_ok=True)

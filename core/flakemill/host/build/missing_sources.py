"""Putting a build's downloads into the store before Nix looks for them.

A fetch on the host has the user's token, proxies and CA bundle, none of which a Nix daemon has.
"""

import hashlib
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

from flakemill.host import nix

_PATHS_PER_CALL = 4000  # well inside the limit on a command line


def fetch_missing(downloads: Sequence[dict[str, Any]], roots: Path, only: Set[str] | None = None) -> None:
    """Fetch what the store lacks, or that much of it as has a name in `only`.

    All of `downloads` that the store then holds are kept from the garbage collector.
    """
    paths = list(dict.fromkeys(download["storePath"] for download in downloads))
    missing = {path for batch in _batches(paths) for path in nix.missing(batch)}
    wanted = [
        each for each in downloads if each["storePath"] in missing and (only is None or each["name"] in only)
    ]
    if wanted:
        from flakemill.host.sources.downloads import add_to_store  # slow to import

        add_to_store(wanted)
        missing -= {download["storePath"] for download in wanted}
    if paths:
        owners = " ".join(sorted({download["owner"] for download in downloads}))
        held = [path for path in paths if path not in missing]
        _keep(held, roots, f"source-{hashlib.sha256(owners.encode()).hexdigest()[:12]}")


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

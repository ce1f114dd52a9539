"""Putting a build's downloads into the store before Nix looks for them.

A fetch on the host has the user's token, proxies and CA bundle, none of which a Nix daemon has.
"""

from collections.abc import Sequence, Set
from typing import Any

from flakemill.host import nix


def fetch_missing(downloads: Sequence[dict[str, Any]], only: Set[str] | None = None) -> None:
    """Fetch what the store lacks, or that much of it as has a name in `only`."""
    wanted = [each for each in downloads if only is None or each["name"] in only]
    if missing := nix.missing(download["storePath"] for download in wanted):
        from flakemill.host.sources.downloads import add_to_store  # slow to import

        add_to_store([each for each in wanted if each["storePath"] in missing])

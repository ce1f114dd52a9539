"""Building on a cluster. Nix says what the tasks are, a binary cache holds their results, and Dask or Ray
orders and places them. docs/contributing/architecture.md has the design."""

from typing import TYPE_CHECKING

from flakemill.errors import InvalidValueError, MissingPackageError

if TYPE_CHECKING:
    from flakemill.host.cluster.cache import Cache


def open_cache(location: str | None) -> "Cache":
    if not location:
        raise InvalidValueError(
            "--on needs --cache LOCATION, a folder or a bucket that all machines share. "
            "Or set `cache` in [clusters.NAME]."
        )
    try:
        from flakemill.host.cluster import cache, keys
    except ImportError as error:
        raise MissingPackageError(f"--cache: {error}. Run `pip install 'flakemill[cache]'`.") from None
    return cache.Cache(location, keys.own())

"""Building on a cluster. Nix says what the tasks are, a binary cache holds their results, and Dask or Ray
orders and places them. docs/contributing/architecture.md has the design."""

from flakemill.errors import MissingPackageError

try:
    import cryptography  # noqa: F401
    import zstandard  # noqa: F401
except ImportError as error:
    raise MissingPackageError(f"--cache: {error}. Run `pip install 'flakemill[cache]'`.") from None

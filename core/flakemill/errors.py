"""Our errors. Each also derives from the built-in that a caller would expect."""


class FlakemillError(Exception):
    """The base of every error that flakemill raises on purpose."""

    __module__ = "flakemill"


class InvalidValueError(FlakemillError, ValueError):
    """An argument has the right type and a wrong value."""


class InvalidTypeError(FlakemillError, TypeError):
    """An argument, or an item in it, has the wrong type."""


class OutOfRangeError(FlakemillError, IndexError):
    """An index lies outside a collection."""


class FormatError(FlakemillError, ValueError):
    """A file or a pickled state is damaged, inconsistent or of an unknown version."""


class MissingFileError(FlakemillError, FileNotFoundError):
    """A path or a glob names nothing."""


class MissingPackageError(FlakemillError, ImportError):
    """An optional package is not installed."""


class FetchError(FlakemillError, OSError):
    """A download failed, or its content is not what was pinned."""


class BuildError(FlakemillError, RuntimeError):
    """Nix, a toolchain or a step failed."""

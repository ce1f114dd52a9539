"""Libraries that only some formats need."""

import importlib
from typing import Any

from flakemill.errors import MissingPackageError

# The packages of each extra in pyproject.toml.
_EXTRAS = {"delta": ["deltalake"], "excel": ["python-calamine"], "warc": ["fastwarc", "w3lib"]}


def library(module: str, extra: str, path: object) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        packages = " ".join(f'"{name}"' for name in _EXTRAS[extra])
        raise MissingPackageError(
            f"Reading {path} needs {' and '.join(_EXTRAS[extra])} ({error}). In a step, add "
            f"`pythonPackages = [ {packages} ];` and run `flakemill lock`. Elsewhere, install "
            f"`flakemill[{extra}]`."
        ) from None

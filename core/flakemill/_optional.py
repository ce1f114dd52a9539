"""The packages that only some formats and functions need."""

from importlib import import_module
from typing import Any

from flakemill.errors import MissingPackageError

# curation/_native/lexbor.h has the structures of the lexbor in this version, and any other could crash.
SELECTOLAX = "1.0.2"
# The packages of each extra in pyproject.toml that a step may need.
_EXTRAS = {
    "delta": ["deltalake"],
    "excel": ["python-calamine"],
    "fasttext": ["fasttext-predict"],
    "html": [f"selectolax=={SELECTOLAX}"],
    "language": ["eldc"],
    "onnx": ["onnxruntime"],
    "warc": ["fastwarc", "w3lib"],
}


def missing(extra: str, user: str) -> MissingPackageError:
    packages = " ".join(f'"{name}"' for name in _EXTRAS[extra])
    return MissingPackageError(
        f"{user} needs {' and '.join(_EXTRAS[extra])}. In a step, add `pythonPackages = [ {packages} ];` and "
        f"run `flakemill lock`. Elsewhere, install `flakemill[{extra}]`."
    )


def optional(module: str, extra: str, user: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise missing(extra, user) from error

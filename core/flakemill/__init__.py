"""Reproducible dataset preparation for machine learning, on Nix flakes.

The names in `__all__` are the public interface. Each loads on first use, so that the command line and
the fetcher start without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from flakemill.errors import FlakemillError as FlakemillError

if TYPE_CHECKING:
    from flakemill.curation import *  # noqa: F403
    from flakemill.loading import *  # noqa: F403
    from flakemill.opening import Result as Result
    from flakemill.opening import open_result as open_result
    from flakemill.records import *  # noqa: F403
    from flakemill.results import *  # noqa: F403
    from flakemill.tokenizers import HAS_C_BACKEND as HAS_C_BACKEND
    from flakemill.tokenizers import BPETokenizer as BPETokenizer
    from flakemill.tokenizers import SimpleTokenizer as SimpleTokenizer
    from flakemill.tokenizers import Tokenizer as Tokenizer
    from flakemill.tokens import *  # noqa: F403

_EXPORTS = {
    "opening": ("Result", "open_result"),
    "results": ("load",),
    "curation": (
        "decontaminate",
        "extract_text",
        "keep_language",
        "keep_quality",
        "keep_url",
        "near_dedup",
        "quality_measures",
        "redact",
        "score",
    ),
    "loading": (
        "DataLoader",
        "DistributedSampler",
        "MemoryMappedTextDataset",
        "PackedDataset",
        "StreamingTokenDataset",
        "Tensor",
        "TensorDataset",
        "get_rank",
        "get_world_size",
    ),
    "records": ("dedup", "keep", "mix", "read_records", "split", "transform", "write_records"),
    "tokenizers": ("HAS_C_BACKEND", "BPETokenizer", "SimpleTokenizer", "Tokenizer"),
    "tokens": ("TokenArray", "TokenWriter"),
}

if not TYPE_CHECKING:  # hidden, so that a type checker still reports a misspelt name
    __all__ = sorted(["FlakemillError", *(name for names in _EXPORTS.values() for name in names)])

    def __getattr__(name: str) -> object:
        for package, names in _EXPORTS.items():
            if name in names:
                globals()[name] = getattr(import_module(f"flakemill.{package}"), name)
                return globals()[name]
        raise AttributeError(f"module 'flakemill' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

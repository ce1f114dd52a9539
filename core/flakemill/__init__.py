"""Reproducible dataset preparation for machine learning, on Nix flakes.

The names in `__all__` are the public interface. Each loads on first use, so that the command line and
the fetcher start without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from flakemill.errors import FlakemillError as FlakemillError

if TYPE_CHECKING:
    from flakemill.artifacts import load as load
    from flakemill.curation import decontaminate as decontaminate
    from flakemill.curation import keep_language as keep_language
    from flakemill.curation import keep_quality as keep_quality
    from flakemill.curation import near_dedup as near_dedup
    from flakemill.curation import quality_measures as quality_measures
    from flakemill.curation import redact as redact
    from flakemill.loading import DataLoader as DataLoader
    from flakemill.loading import DistributedSampler as DistributedSampler
    from flakemill.loading import MemoryMappedTextDataset as MemoryMappedTextDataset
    from flakemill.loading import PackedDataset as PackedDataset
    from flakemill.loading import StreamingTokenDataset as StreamingTokenDataset
    from flakemill.loading import Tensor as Tensor
    from flakemill.loading import TensorDataset as TensorDataset
    from flakemill.loading import get_rank as get_rank
    from flakemill.loading import get_world_size as get_world_size
    from flakemill.records import dedup as dedup
    from flakemill.records import keep as keep
    from flakemill.records import mix as mix
    from flakemill.records import read_records as read_records
    from flakemill.records import split as split
    from flakemill.records import write_records as write_records
    from flakemill.tokenizers import HAS_C_BACKEND as HAS_C_BACKEND
    from flakemill.tokenizers import BPETokenizer as BPETokenizer
    from flakemill.tokenizers import SimpleTokenizer as SimpleTokenizer
    from flakemill.tokenizers import Tokenizer as Tokenizer
    from flakemill.tokens import TokenArray as TokenArray
    from flakemill.tokens import TokenWriter as TokenWriter

_EXPORTS = {
    "artifacts": ("load",),
    "curation": (
        "decontaminate",
        "keep_language",
        "keep_quality",
        "near_dedup",
        "quality_measures",
        "redact",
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
    "records": ("dedup", "keep", "mix", "read_records", "split", "write_records"),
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

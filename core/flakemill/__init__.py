"""Reproducible dataset preparation for machine learning, on Nix flakes.

The names in `__all__` are the public interface. Each loads on first use, so that the command line and
the fetcher start without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from flakemill.errors import FlakemillError

if TYPE_CHECKING:
    from flakemill.artifacts import load
    from flakemill.curation import (
        decontaminate,
        keep_language,
        keep_quality,
        near_dedup,
        quality_measures,
        redact,
    )
    from flakemill.loading import (
        DataLoader,
        DistributedSampler,
        MemoryMappedTextDataset,
        PackedDataset,
        StreamingTokenDataset,
        Tensor,
        TensorDataset,
        get_rank,
        get_world_size,
    )
    from flakemill.records import dedup, keep, mix, read_records, split, write_records
    from flakemill.tokenizers import HAS_C_BACKEND, BPETokenizer, SimpleTokenizer, Tokenizer
    from flakemill.tokens import TokenArray, TokenWriter

__all__ = [
    "HAS_C_BACKEND",
    "BPETokenizer",
    "DataLoader",
    "DistributedSampler",
    "FlakemillError",
    "MemoryMappedTextDataset",
    "PackedDataset",
    "SimpleTokenizer",
    "StreamingTokenDataset",
    "Tensor",
    "TensorDataset",
    "TokenArray",
    "TokenWriter",
    "Tokenizer",
    "decontaminate",
    "dedup",
    "get_rank",
    "get_world_size",
    "keep",
    "keep_language",
    "keep_quality",
    "load",
    "mix",
    "near_dedup",
    "quality_measures",
    "read_records",
    "redact",
    "split",
    "write_records",
]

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

    def __getattr__(name: str) -> object:
        for package, names in _EXPORTS.items():
            if name in names:
                globals()[name] = getattr(import_module(f"flakemill.{package}"), name)
                return globals()[name]
        raise AttributeError(f"module 'flakemill' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)

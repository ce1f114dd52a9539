"""Serving prepared data to a training loop."""

from flakemill.loading.loader import DataLoader
from flakemill.loading.mapped import MemoryMappedTextDataset
from flakemill.loading.packed import PackedDataset
from flakemill.loading.ranks import get_rank, get_world_size
from flakemill.loading.sampler import DistributedSampler
from flakemill.loading.stream import StreamingTokenDataset
from flakemill.loading.tensor import Tensor
from flakemill.loading.tensor_dataset import TensorDataset

__all__ = [
    "DataLoader",
    "DistributedSampler",
    "MemoryMappedTextDataset",
    "PackedDataset",
    "StreamingTokenDataset",
    "Tensor",
    "TensorDataset",
    "get_rank",
    "get_world_size",
]

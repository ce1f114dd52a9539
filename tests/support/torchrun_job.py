"""One rank of a job under torchrun. It writes what it saw to RANK.json."""

import json
import os
from itertools import islice
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from accelerate import Accelerator, DataLoaderConfiguration

import flakemill as fm
from support.loading import plain


def in_lockstep(loader):
    """A rank with one step more than the other would wait here until the timeout."""
    batches = []
    for batch in loader:
        dist.all_reduce(torch.zeros(1))
        batches.append(plain(batch))
    dist.barrier()
    return batches


def under_accelerate(stream):
    """As a Trainer reads a stream: on rank 0 alone, or on every rank."""
    seen = []
    for dispatch, workers in (True, 0), (False, 1):
        options = DataLoaderConfiguration(dispatch_batches=dispatch)
        accelerator = Accelerator(cpu=True, dataloader_config=options)
        seen.append(
            in_lockstep(accelerator.prepare(torch.utils.data.DataLoader(stream, num_workers=workers)))
        )
    twice = fm.StreamingTokenDataset("shard_*.jsonl", fm.BPETokenizer(), 9, num_replicas=2)
    with pytest.raises(fm.FlakemillError, match="leave out num_replicas"):
        list(accelerator.prepare(torch.utils.data.DataLoader(twice)))
    return seen


def main():
    tok = fm.BPETokenizer()
    seen = {"from_launcher": [fm.get_rank(), fm.get_world_size()]}
    dist.init_process_group("gloo")
    launched = {name: os.environ.pop(name) for name in ("RANK", "WORLD_SIZE")}
    seen["from_group"] = [fm.get_rank(), fm.get_world_size()]
    os.environ.update(launched)

    mapped = fm.MemoryMappedTextDataset("shard_0.jsonl", tok, 9)

    def loader():
        return fm.DataLoader(mapped, 2, sampler=fm.DistributedSampler(mapped), num_workers=1)

    first, second = loader(), loader()
    seen["mapped"] = in_lockstep(islice(first, 3))
    states = [first.state_dict()]
    dist.broadcast_object_list(states, 0)
    second.load_state_dict(states[0])
    seen["mapped"] += in_lockstep(second)

    stream = fm.StreamingTokenDataset("shard_*.jsonl", tok, 9)
    seen["stream"] = in_lockstep(torch.utils.data.DataLoader(stream, batch_size=None, num_workers=2))
    even = fm.StreamingTokenDataset("shard_*.jsonl", tok, 9, drop_last=True)
    seen["steps"] = len(in_lockstep(torch.utils.data.DataLoader(even, batch_size=1, num_workers=2)))
    seen["accelerate"] = under_accelerate(stream)
    Path(f"{fm.get_rank()}.json").write_text(json.dumps(seen))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

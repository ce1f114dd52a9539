"""Our datasets, sampler and batches with the real PyTorch."""

import json
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from flakemill import (
    BPETokenizer,
    DataLoader,
    DistributedSampler,
    MemoryMappedTextDataset,
    PackedDataset,
    StreamingTokenDataset,
    Tensor,
    TensorDataset,
    TokenArray,
)
from support.loading import documents, joined, plain, windows, write_ids, write_shards

TOK = BPETokenizer()
TEXTS = documents(22)
WINDOWS = windows(joined(TEXTS, TOK), 9)
TESTS = Path(__file__).parents[1]

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*fork:DeprecationWarning"
)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="needs the extra `torch`")


@pytest.fixture(scope="module")
def data(torch):
    return torch.utils.data


def test_batches_convert_without_a_copy(torch, tmp_path):
    dataset = MemoryMappedTextDataset(write_ids(tmp_path / "t", range(9), [1] * 9), seq_len=4, targets=True)
    (batch,) = DataLoader(dataset, 2)
    converted = [torch.from_dlpack(part) for part in batch]
    assert [part.data_ptr() for part in converted] == [part.numpy().ctypes.data for part in batch]
    assert [part.dtype for part in converted] == [torch.int64, torch.int64, torch.bool]
    theirs = torch.arange(6)
    assert (
        TensorDataset(theirs).columns[0].ctypes.data
        == Tensor(theirs).numpy().ctypes.data
        == theirs.data_ptr()
    )


@pytest.mark.parametrize("workers", [0, 2])
def test_both_loaders_give_the_same_batches(data, tmp_path, workers):
    ragged = TokenArray.from_lists([range(row % 5) for row in range(23)], pad_id=-100)
    for dataset in (
        PackedDataset(TokenArray.from_lists([[1, 2, 3], [4]] * 23), 4, cu_seqlens=True),
        TensorDataset(Tensor.from_numpy(np.arange(46).reshape(23, 2)), ragged, np.arange(23.0)),
        MemoryMappedTextDataset(
            write_ids(tmp_path / "t", range(99), [0, 1, 1] * 33), seq_len=4, targets=True
        ),
    ):
        sampler = DistributedSampler(dataset, 2, 1)
        sampler.set_epoch(3)
        theirs = data.DataLoader(dataset, 4, sampler=sampler, num_workers=workers)
        assert plain(theirs) == plain(DataLoader(dataset, 4, sampler=sampler))
        assert len(theirs) == 3


def test_its_collate_fn_gets_rows_without_padding(data):
    dataset = TensorDataset(TokenArray.from_lists([[1], [2, 3]]))
    assert plain(data.DataLoader(dataset, 2, collate_fn=list)) == [[[[1]], [[2, 3]]]]
    with pytest.raises(ValueError, match="pad_id"):
        list(data.DataLoader(dataset, 2))


@pytest.mark.parametrize("length", [2, 10, 12])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_are_dealt_as_by_its_sampler(data, length, drop_last):
    for rank in range(5):
        arguments = range(length), 5, rank, False, 0, drop_last
        assert list(DistributedSampler(*arguments)) == list(data.DistributedSampler(*arguments))


def test_our_loader_takes_and_resumes_its_dataset_and_sampler(torch, data):
    dataset = data.TensorDataset(torch.arange(20))

    def ours():
        return DataLoader(dataset, 3, sampler=data.DistributedSampler(dataset, 2, 0))

    first, second = ours(), ours()
    first.sampler.set_epoch(4)
    begun = plain(islice(first, 2))
    second.load_state_dict(first.state_dict())
    assert begun + plain(second) == plain(data.DataLoader(dataset, 3, sampler=first.sampler))


def test_workers_split_one_file(data, tmp_path):
    stream = StreamingTokenDataset(write_shards(tmp_path, [TEXTS]), TOK, 9)
    assert plain(data.DataLoader(stream, batch_size=None, num_workers=3)) == WINDOWS
    batches = plain(data.DataLoader(stream, batch_size=4, num_workers=2))
    assert sorted(row for batch in batches for row in batch) == sorted(WINDOWS)


def test_persistent_workers_shuffle_each_epoch_anew(data, tmp_path):
    stream = StreamingTokenDataset(write_shards(tmp_path, [TEXTS]), TOK, 9, seed=1)
    loader = data.DataLoader(stream, batch_size=None, num_workers=1, persistent_workers=True)
    for epoch in range(3):
        stream.set_epoch(epoch)
        assert plain(loader) == plain(stream)


def test_a_spawned_worker(data, tmp_path):
    stream = StreamingTokenDataset(
        write_shards(tmp_path, [TEXTS]), TOK, 9, exact=True, num_replicas=2, rank=1
    )
    loader = data.DataLoader(stream, batch_size=None, num_workers=1, multiprocessing_context="spawn")
    assert plain(loader) == WINDOWS[1::2]


def test_two_processes_under_torchrun(torch, tmp_path, monkeypatch):
    assert len(WINDOWS) % 2, "the ranks' shares must be uneven"
    write_shards(tmp_path, [TEXTS])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    options = [
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    command = [sys.executable, "-m", "torch.distributed.run", *options, "-m", "support.torchrun_job"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("cache/flakemill/tokens/*.bin"))) == 1
    for rank in (0, 1):
        seen = json.loads((tmp_path / f"{rank}.json").read_text())
        assert seen["from_launcher"] == seen["from_group"] == [rank, 2]
        assert seen["mapped"] == plain(DataLoader(WINDOWS, 2, sampler=DistributedSampler(WINDOWS, 2, rank)))
        assert seen["stream"] == [*WINDOWS, WINDOWS[-1]][rank::2]
        assert seen["accelerate"] == [[[window] for window in [*WINDOWS, WINDOWS[0]][rank::2]]] * 2
        assert seen["steps"] == len(WINDOWS) // 2

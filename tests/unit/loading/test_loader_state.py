"""Resuming gives exactly the rest of an uninterrupted run."""

import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from flakemill import (
    BPETokenizer,
    DataLoader,
    DistributedSampler,
    MemoryMappedTextDataset,
    StreamingTokenDataset,
    TensorDataset,
    TokenArray,
)
from flakemill.errors import FormatError, InvalidValueError
from flakemill.loading import identity, stream
from support.loading import documents, other_tokenizer, plain, write_ids, write_shards

TOK = BPETokenizer()
FIXTURE = Path(__file__).parents[2] / "fixtures" / "loader-states-v1.json"


class Rotating:
    """Another library's sampler."""

    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(np.roll(np.arange(11), self.epoch))


@pytest.fixture
def shards(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return write_shards(tmp_path / "data", [documents(7, "a"), [], documents(5, "b")])


@pytest.fixture(params=["tensors", "rank", "other sampler", "mapped", "stream", "shuffled stream"])
def make(request, shards, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_DOCUMENTS", 5)
    rows = TensorDataset(np.arange(23))
    kinds = {
        "tensors": lambda: {"dataset": rows, "shuffle": True, "drop_last": True},
        "rank": lambda: {"dataset": rows, "sampler": DistributedSampler(rows, 2, 1)},
        "other sampler": lambda: {"dataset": rows, "sampler": Rotating()},
        "mapped": lambda: {"dataset": MemoryMappedTextDataset(shards, TOK, 9, targets=True), "shuffle": True},
        "stream": lambda: {"dataset": StreamingTokenDataset(shards, TOK, 9, targets=True)},
        "shuffled stream": lambda: {
            "dataset": StreamingTokenDataset(shards, TOK, 4, seed=1, num_replicas=2, rank=1)
        },
    }
    return lambda **options: DataLoader(batch_size=4, **kinds[request.param](), **options)


def restored(loader, state):
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def train(loader, set_epoch):
    """Each batch up to the end of epoch 1, with the state after it. None stands for the end of a pass."""
    for epoch in range(loader.epoch, 2):
        if set_epoch:
            (loader.sampler or loader.dataset).set_epoch(epoch)
        for batch in loader:
            yield plain(batch), loader.state_dict()
        yield None, loader.state_dict()


@pytest.mark.parametrize("set_epoch", [False, True])
def test_every_state_resumes_and_ignores_prefetched_batches(make, set_epoch):
    run = list(train(make(num_workers=2), set_epoch))
    assert run == list(train(make(), set_epoch))
    assert len(run) > 6
    for step, (_, state) in enumerate(run):
        loader = restored(make(), state)
        assert loader.state_dict() == state
        rest = [batch for batch, _ in train(loader, set_epoch) if batch]
        assert rest == [batch for batch, _ in run[step + 1 :] if batch]


def test_a_state_taken_after_leaving_the_loop(make):
    whole, loader = make(), make()
    first, second = plain(whole), plain(whole)
    assert plain(islice(loader, 2)) == first[:2]
    state = loader.state_dict()
    assert plain(restored(loader, state)) == first[2:]
    assert plain(loader) == second
    for epoch, expected in [(0, first[2:]), (1, second)]:
        resumed = restored(make(), state)
        resumed.set_epoch(epoch)
        assert plain(resumed) == expected


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 3), (4, 1), (1, 5)])
def test_rank_0_restores_any_number_of_ranks(shards, streamed, before, after):
    def loader(ranks, rank, batch_size):
        if streamed:
            return DataLoader(
                StreamingTokenDataset(shards, TOK, 3, seed=2, exact=True, num_replicas=ranks, rank=rank),
                batch_size,
            )
        rows = np.arange(47)
        return DataLoader(rows, batch_size, sampler=DistributedSampler(rows, ranks, rank, exact=True))

    (order,) = plain(loader(1, 0, 1000))
    first = loader(before, 0, 3)
    list(islice(first, 2))
    for rank in range(after):
        rest = plain(restored(loader(after, rank, 2), first.state_dict()))
        assert [item for batch in rest for item in batch] == order[before * 6 :][rank::after]


def test_a_shuffled_stream_of_12_rows_stopped_after_3(tmp_path):
    path = write_shards(tmp_path, [list("abcdefghijkl")])
    whole, first, second = (DataLoader(StreamingTokenDataset(path, TOK, 2, shuffle=True)) for _ in range(3))
    rows = plain(islice(first, 3)) + plain(restored(second, first.state_dict()))
    assert rows == plain(whole) != sorted(rows)
    assert len(rows) == 12


@pytest.mark.parametrize("kind", [StreamingTokenDataset, MemoryMappedTextDataset])
@pytest.mark.parametrize("sampled", [False, True])
def test_data_is_known_by_content_not_path(shards, tmp_path, kind, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(identity, "LARGEST_READ_WHOLE", 0)
    state = DataLoader(kind(shards, TOK, 4)).state_dict()
    copy = shutil.copytree(tmp_path / "data", tmp_path / "copy")
    restored(DataLoader(kind(copy, TOK, 4)), state)
    for dataset, message in [
        (kind(copy, other_tokenizer(), 4), "another tokenizer"),
        (kind(copy, TOK, 5), "seq_len=4"),
    ]:
        with pytest.raises(InvalidValueError, match=message):
            restored(DataLoader(dataset), state)
    (copy / "shard_2.jsonl").write_text((copy / "shard_2.jsonl").read_text().replace("b 3", "b 9"))
    with pytest.raises(InvalidValueError, match="other data"):
        restored(DataLoader(kind(copy, TOK, 4)), state)


def test_other_rows_masks_weights_or_seeds_are_refused(tmp_path, monkeypatch):
    def mixture(weight, flag):
        paths = write_ids(tmp_path / "a", range(9), [flag] * 9), write_ids(tmp_path / "b", range(9))
        return MemoryMappedTextDataset(dict(zip(paths, (1, weight), strict=True)), seq_len=2, targets=True)

    for ours, theirs in [
        (lambda: TensorDataset([1, 2]), lambda: TensorDataset([1, 3])),
        (lambda: TokenArray([1, 2], [0, 1, 2], pad_id=0), lambda: TokenArray([1, 2], [0, 0, 2], pad_id=0)),
        (lambda: [{"a": [1]}], lambda: [{"a": [2]}]),
        (lambda: mixture(1, 0), lambda: mixture(2, 0)),
        (lambda: mixture(1, 0), lambda: mixture(1, 1)),
        (lambda: mixture(1, 0), lambda: [1]),
    ]:
        state = DataLoader(ours()).state_dict()
        restored(DataLoader(ours()), state)
        with pytest.raises(InvalidValueError, match="other data"):
            restored(DataLoader(theirs()), state)
    with pytest.raises(InvalidValueError, match="seed=1, not 0"):
        restored(DataLoader([1], shuffle=True), DataLoader([1], shuffle=True, seed=1).state_dict())
    monkeypatch.setattr(identity, "LARGEST_READ_WHOLE", 0)
    with pytest.raises(InvalidValueError, match="other data"):
        restored(DataLoader(np.arange(600)), DataLoader(np.arange(600)[::-1]).state_dict())


def test_another_sampler_must_repeat_its_order():
    class Half(list):
        def __init__(self, rank, num_replicas=2):
            super().__init__(range(rank, 12, num_replicas))
            self.rank, self.num_replicas = rank, num_replicas

    def resumed(before, after, **changes):
        loader = DataLoader(range(12), 2, sampler=before)
        next(iter(loader))
        return plain(restored(DataLoader(range(12), 4, sampler=after), loader.state_dict() | changes))

    assert resumed(Half(0), Half(1)) == [[5, 7, 9, 11]]
    assert resumed([3, 1, 2], [3, 1, 2]) == resumed([3, 1, 2], [3, 1, 2], position=[2]) == [[2]]
    for before, after in ([3, 1, 2], [2, 1, 3]), (Half(0), Half(1, 3)):
        with pytest.raises(InvalidValueError, match="does not repeat the order"):
            resumed(before, after)


def test_a_damaged_state_is_refused():
    loader = DataLoader([1])
    state = loader.state_dict()
    for bad in (None, {}, state | {"position": [-1]}, state | {"position": [0, 0]}, state | {"epoch": "1"}):
        with pytest.raises(FormatError, match="damaged"):
            loader.load_state_dict(bad)
    with pytest.raises(FormatError, match="Upgrade"):
        loader.load_state_dict(state | {"version": 2})


def version_1_loaders(shards):
    return {
        "tensors": DataLoader(TensorDataset(np.arange(9, dtype=np.int64)), 2, shuffle=True, seed=5),
        "mapped": DataLoader(
            MemoryMappedTextDataset(FIXTURE.with_name("tokens-v1"), seq_len=1, targets=True), 2, True
        ),
        "stream": DataLoader(StreamingTokenDataset(shards, TOK, 4, seed=5), 2),
    }


def test_version_1_states_resume(shards):
    saved = json.loads(FIXTURE.read_text())
    for name, loader in version_1_loaders(shards).items():
        assert plain(next(iter(restored(loader, saved[name]["state"])))) == saved[name]["next"]


@pytest.mark.parametrize("set_epoch", [False, True])
def test_a_state_from_after_the_last_batch_resumes_at_the_next_epoch(make, set_epoch):
    whole, loader = make(), make()
    first, second, third = plain(whole), plain(whole), plain(whole)
    if set_epoch:
        loader.set_epoch(0)
    assert plain(islice(loader, len(first))) == first
    state = loader.state_dict()
    resumed = restored(make(), state)
    assert (resumed.epoch, resumed.state_dict(), plain(resumed)) == (1, state, second)
    if not set_epoch:
        assert plain(resumed) == third
    # A loop with its own count of epochs must not be given the finished one again.
    restored(resumed, state).set_epoch(0)
    assert plain(resumed) == []

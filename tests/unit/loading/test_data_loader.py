"""Tensors, and the batches of a DataLoader."""

import pickle
import subprocess
import sys
import threading
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

from flakemill import DataLoader, DistributedSampler, Tensor, TensorDataset, TokenArray
from flakemill.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from support.loading import plain

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROWS = [[5, 6, 3], [], [7]]
NUMBERS = TensorDataset(np.arange(50))


def test_a_tensor_shares_its_memory():
    array = np.arange(6).reshape(2, 3)
    tensor = Tensor.from_numpy(array)
    assert tensor.numpy() is np.asarray(tensor) is TensorDataset(tensor).columns[0] is array
    assert np.shares_memory(np.from_dlpack(tensor), array)
    assert not np.shares_memory(np.array(tensor), array)
    assert (tensor.shape, len(tensor), tensor[1].shape, tensor[1, 2]) == ((2, 3), 2, (3,), 5)
    assert (tensor != 0).sum() == 5
    assert np.array_equal(tensor + tensor, 2 * array)
    with pytest.raises(InvalidTypeError):
        Tensor.from_numpy([1])
    with pytest.raises(InvalidTypeError):
        Tensor(["text"])


def test_a_version_1_tensor_opens():
    assert pickle.loads((FIXTURES / "tensor-v1.pkl").read_bytes()).tolist() == [[1, 2], [3, 4]]


def test_batches_keep_rows_together_and_the_last_is_short():
    x = np.arange(200 * 16).reshape(200, 16)
    dataset = TensorDataset(Tensor.from_numpy(x), Tensor.from_numpy(-x[:, ::-1].astype(np.float32)[:, ::2]))
    loader = DataLoader(dataset, batch_size=32, shuffle=True)
    batches = list(loader)
    assert [xb.shape for xb, _ in batches] == [(32, 16)] * 6 + [(8, 16)]
    assert all(isinstance(yb, Tensor) and yb.dtype == np.float32 for _, yb in batches)
    assert all(np.array_equal(yb, -xb[:, ::-2]) for xb, yb in batches)
    seen = np.concatenate([xb for xb, _ in batches])[:, 0].tolist()
    assert seen != sorted(seen) == x[:, 0].tolist()
    dropping = DataLoader(dataset, batch_size=32, drop_last=True)
    assert (len(loader), len(dropping), len(list(dropping))) == (7, 6, 6)
    assert list(DataLoader(TensorDataset(x[:0]), shuffle=True)) == []


def test_batches_run_on_across_blocks_of_indices():
    loader = DataLoader(np.arange(40_000), 999, shuffle=True, seed=3)
    assert np.concatenate(list(loader)).tolist() == list(DistributedSampler(range(40_000), 1, 0, seed=3))
    assert {len(batch) for batch in list(loader)[:-1]} == {999}


def test_ragged_columns_are_padded_cut_and_measured():
    dataset = TensorDataset(
        TokenArray.from_lists(ROWS, pad_id=3), np.uint16([1, 2, 3]), TokenArray.from_lists(ROWS)
    )
    (batch,) = DataLoader(dataset, 3, pad_id=-100, max_length=2, return_lengths=True)
    assert plain(batch) == [
        [[5, 6], [3, 3], [7, 3]],
        [1, 2, 3],
        [[5, 6], [-100, -100], [7, -100]],
        [2, 0, 1],
        [2, 0, 1],
    ]
    assert {part.dtype for part in batch} == {np.dtype(np.int64)}
    assert [batch.shape for batch in DataLoader(dataset.columns[0])] == [(1, 3), (1, 0), (1, 1)]
    with pytest.raises(InvalidValueError, match=r"column 2 .* pad_id"):
        DataLoader(dataset, 3)
    assert plain(DataLoader(TokenArray.from_lists([[1, 2], [3]]), 2, max_length=1)) == [[[1], [3]]]


def test_padding_never_writes_to_the_data():
    column = TokenArray(np.int64([1, 2, 3]), [0, 1, 3], pad_id=0)
    assert plain(DataLoader(column, 2)) == [[[1, 0], [2, 3]]]
    assert column.ids.tolist() == [1, 2, 3]


def test_a_stored_corpus_loads():
    dataset = pickle.loads((FIXTURES / "tensor-dataset-v1.pkl").read_bytes())
    (batch,) = DataLoader(dataset, batch_size=32)
    assert [len(part) for part in batch] == [len(dataset)] * len(dataset.columns)


def test_any_indexed_dataset_is_collated_by_field():
    items = [{"ids": row, "text": text, "score": 0.5} for row, text in zip(ROWS, ["a", "", "c"], strict=True)]
    assert plain(DataLoader(items, 3, pad_id=0, return_lengths=True)) == [
        {
            "ids": [[5, 6, 3], [0, 0, 0], [7, 0, 0]],
            "text": ["a", "", "c"],
            "score": [0.5] * 3,
            "ids_lengths": [3, 0, 1],
        }
    ]
    with pytest.raises(InvalidValueError, match=r"field ids .* pad_id"):
        list(DataLoader(items, 3))
    pair = namedtuple("Pair", "image label")
    (batch,) = DataLoader([pair(np.ones((2, 2), np.uint8), 1)] * 3, 3)
    assert (batch.image.shape, batch.image.dtype, batch.label.tolist()) == ((3, 2, 2), np.uint8, [1, 1, 1])
    with pytest.raises(InvalidTypeError, match="collate_fn"):
        list(DataLoader([None]))


def test_collate_fn_samplers_and_subclasses_are_honoured():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    class Reversed(DistributedSampler):
        def __iter__(self):
            return iter([1, 0])

    assert plain(DataLoader(Doubled([1, 2, 3]), 2, sampler=[2, 0, -1])) == [[6, 2], [6]]
    assert plain(DataLoader([8, 9], 2, sampler=Reversed([8, 9]))) == [[9, 8]]
    assert plain(DataLoader(TensorDataset([1, 2, 3]), 2, collate_fn=list)) == [[[1], [2]], [[3]]]
    with pytest.raises(OutOfRangeError):
        list(DataLoader(NUMBERS, sampler=[50]))


def test_each_pass_is_a_new_epoch_until_one_is_set():
    def epoch(number, **options):
        loader = DataLoader(NUMBERS, 8, shuffle=True, **options)
        loader.set_epoch(number)
        return plain(loader)

    sampler = DistributedSampler(NUMBERS, 1, 0)
    for loader in (DataLoader(NUMBERS, 8, shuffle=True), DataLoader(NUMBERS, 8, sampler=sampler)):
        assert plain(loader) == epoch(0) != epoch(1)
        next(iter(loader))
        assert plain(loader) == epoch(2) == epoch(2, num_workers=3) != epoch(2, seed=1)
        loader.sampler.set_epoch(7)
        assert plain(loader) == plain(loader) == epoch(7)


def test_workers_run_ahead_report_errors_in_order_and_end():
    ahead = threading.Event()

    def collate(items):
        if items == [2]:
            ahead.set()
            raise KeyError("bad item")
        return items

    batches = iter(DataLoader(range(100), collate_fn=collate, num_workers=2))
    assert next(batches) == [0]
    assert ahead.wait(20)
    assert next(batches) == [1]
    with pytest.raises(KeyError, match="bad item"):
        next(batches)
    next(iter(DataLoader(NUMBERS, num_workers=2)))
    for thread in threading.enumerate():
        if thread.name.startswith("flakemill-loader"):
            thread.join(20)
            assert not thread.is_alive()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": None}, "batch_size"),
        ({"num_workers": -1}, "num_workers"),
        ({"seed": 0.5}, "seed"),
        ({"shuffle": True, "sampler": [0]}, "sampler decides"),
        ({"sampler": DistributedSampler(range(51), 1, 0)}, "made for 51"),
        ({"collate_fn": list, "max_length": 3}, "would do nothing"),
        ({"dataset": "corpus.txt"}, "must have a length"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((InvalidValueError, InvalidTypeError), match=message):
        DataLoader(**{"dataset": NUMBERS, **options})


def test_no_heavy_library_is_needed(tmp_path):
    script = """
import sys
for absent in "torch pyarrow datasets tokenizers jinja2".split():
    sys.modules[absent] = None
import flakemill as fm
open("a.jsonl", "w").write('{"text": "some text"}')
tok = fm.BPETokenizer()
mapped = fm.MemoryMappedTextDataset("a.jsonl", tok, 9, cache_dir="cache")
datasets = mapped, fm.StreamingTokenDataset("a.jsonl", tok, 9)
print(*(tok.decode(batch[0]) for dataset in datasets for batch in fm.DataLoader(dataset)))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "some text some text\n", done.stderr


def test_an_epoch_with_no_batch_warns():
    with pytest.warns(UserWarning, match="no batch.*drop_last=True.*batch_size=4"):
        assert list(DataLoader([1, 2, 3], 4, drop_last=True)) == []

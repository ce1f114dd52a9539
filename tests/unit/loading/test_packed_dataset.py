"""Packing keeps every document whole, or counts what it did."""

import json
import pickle
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakemill import BPETokenizer, DataLoader, DistributedSampler, PackedDataset, TokenArray, TokenWriter
from flakemill.errors import FlakemillError, InvalidValueError
from flakemill.loading.best_fit import best_fit
from support.loading import other_tokenizer, plain, write_ids

FIXTURE = Path(__file__).parents[2] / "fixtures" / "packed-loader-state-v1.json"


def numbered(*lengths):
    """Document `i` repeats the id `i + 10`."""
    return TokenArray.from_lists([[number + 10] * length for number, length in enumerate(lengths)])


def segments(item):
    edges = [*np.flatnonzero(item["position_ids"] == 0), len(item["position_ids"])]
    return [item["input_ids"][start:stop].tolist() for start, stop in pairwise(edges)]


def packed_documents(dataset):
    return [segment for item in dataset for segment in segments(item) if segment[0]]


def one_at_a_time(lengths, width):
    """The room that the textbook algorithm leaves in each row."""
    rooms = []
    for length in sorted(lengths, reverse=True):
        room = min((room for room in rooms if room >= length), default=width)
        if room < width:
            rooms.remove(room)
        rooms.append(room - length)
    return sorted(rooms)


@given(st.integers(1, 40).flatmap(lambda n: st.tuples(st.just(n), st.lists(st.integers(1, n), min_size=1))))
def test_the_plan_is_best_fit_decreasing(case):
    width, lengths = case[0], np.array(case[1] * 3)
    order, bounds = best_fit(lengths, width)
    assert sorted(order) == list(range(len(lengths)))
    rooms = [width - lengths[order[start:stop]].sum() for start, stop in pairwise(bounds)]
    assert sorted(rooms) == one_at_a_time(lengths, width)


def test_an_item():
    tokens = TokenArray.from_lists([[5, 6], [7, 8, 9]], masks=[[1, 1], [0, 0, 1]], pad_id=1)
    assert plain(PackedDataset(tokens, 7, cu_seqlens=True)) == [
        {
            "input_ids": [7, 8, 9, 5, 6, 1, 1],
            "labels": [-100, -100, 9, -100, 6, -100, -100],
            "position_ids": [0, 1, 2, 0, 1, 0, 1],
            "cu_seqlens": [0, 3, 5, 7],
            "max_seqlen": 3,
        }
    ]
    item = PackedDataset(tokens, 7, pad_id=4)[-1]
    assert {key: value.dtype for key, value in item.items()} == dict.fromkeys(item, np.int64)
    assert item["input_ids"][-1] == 4


@pytest.mark.parametrize(
    ("overflow", "lengths", "counts"),
    [
        ("drop", [2, 4], {"dropped": 2, "lost_tokens": 17}),
        ("truncate", [2, 4, 4, 4], {"truncated": 2, "lost_tokens": 9}),
        ("split", [1, 2, 4, 4, 4, 4, 4], {"split": 2}),
    ],
)
def test_overflow_is_chosen_and_counted(overflow, lengths, counts):
    tokens = numbered(9, 0, 2, 8, 4)
    with pytest.raises(InvalidValueError, match=r"2 of 5 documents.*number 0.*9 tokens.*overflow="):
        PackedDataset(tokens, 4)
    dataset = PackedDataset(tokens, 4, overflow)
    assert sorted(map(len, packed_documents(dataset))) == lengths
    totals = {"documents": 5, "empty": 1, "tokens": sum(lengths), "padding": 4 * len(dataset) - sum(lengths)}
    assert {name: count for name, count in dataset.counts.items() if count} == counts | totals


def test_split_pieces_are_the_document_and_keep_their_masks():
    tokens = TokenArray.from_lists([range(1, 8)], masks=[[0, 0, 1, 1, 1, 0, 1]])
    items = plain(PackedDataset(tokens, 3, "split"))
    assert [item["input_ids"] for item in items] == [[1, 2, 3], [4, 5, 6]]  # 7 has nothing before it
    assert [item["labels"] for item in items] == [[-100, -100, 3], [-100, 5, -100]]


@given(st.lists(st.lists(st.sampled_from([0, 0, 0, 1]), max_size=9)), st.sampled_from(["truncate", "split"]))
def test_exactly_the_rows_with_nothing_to_learn_are_left_out(masks, overflow):
    masks = [[0, 1], *masks]
    ids = [
        [number * 2 + 2 + flag for flag in mask] for number, mask in enumerate(masks)
    ]  # odd ones are learnt
    every = PackedDataset(TokenArray.from_lists(ids), 4, overflow)
    rows = PackedDataset(TokenArray.from_lists(ids, masks=masks), 4, overflow)
    kept = [row["input_ids"] for row in plain(every) if any(label % 2 for label in row["labels"])]
    assert [row["input_ids"] for row in plain(rows)] == kept
    tokens = np.count_nonzero(kept)
    counts = {"tokens": tokens, "padding": 4 * len(kept) - tokens, "lost_tokens": sum(map(len, ids)) - tokens}
    assert rows.counts == every.counts | counts


def test_nothing_to_learn_at_all_is_an_error():
    tokens = TokenArray.from_lists([range(9)], masks=[[1] + [0] * 7 + [1]])
    with pytest.raises(InvalidValueError, match=r"anything to learn.*seq_len=4 cuts off"):
        PackedDataset(tokens, 4, "truncate")


def test_a_state_that_counts_rows_with_nothing_to_learn_resumes_in_them():
    stored = json.loads(FIXTURE.with_name("truncated-loader-state-v1.json").read_text())
    ids = [[n + 10] * (n * n % 23 + 1) for n in range(30)]
    tokens = TokenArray.from_lists(ids, masks=[[0] * (len(each) - 1) + [1] for each in ids])
    loader = DataLoader(PackedDataset(tokens, 16, "truncate"), 2, shuffle=True, seed=5)
    assert len(loader) < 8
    loader.load_state_dict(stored["state"])
    assert (len(loader), loader.state_dict()) == (8, stored["state"])
    assert [plain(batch["input_ids"][:, 0]) for batch in loader] == stored["rest"] != []


def test_the_rows_do_not_depend_on_the_files(tmp_path):
    random = np.random.default_rng(0)
    rows = [random.integers(1, 250, random.integers(0, 30)) for _ in range(90)]
    masks = [row % 2 if number >= 30 else np.ones(len(row)) for number, row in enumerate(rows)]
    for shard, (start, stop) in enumerate(pairwise([0, 30, 30, 31, 90])):
        with TokenWriter(tmp_path / str(shard) / "tokens", BPETokenizer()) as writer:
            for row, mask in zip(rows[start:stop], masks[start:stop], strict=True):
                writer.add_ids(row, mask if shard else None)
    whole = TokenArray.from_lists(rows, masks=masks)
    expected = plain(PackedDataset(whole, 32))
    for tokens in (tmp_path, f"{tmp_path}/*/tokens.bin", [tmp_path / "0", whole[30:]]):
        assert plain(pickle.loads(pickle.dumps(PackedDataset(tokens, 32)))) == expected
    assert sorted(packed_documents(PackedDataset(tmp_path, 32))) == sorted(filter(None, plain(rows)))


def test_masks_that_another_program_stored_wider(tmp_path):
    write_ids(tmp_path / "t", [5, 6, 7])
    write_ids(tmp_path / "wide", [1, 0, 1])
    (tmp_path / "t.meta.json").unlink()
    for suffix in (".bin", ".idx"):
        (tmp_path / f"wide{suffix}").rename(tmp_path / f"t.mask{suffix}")
    assert plain(PackedDataset(tmp_path / "t", 3)[0]["labels"]) == [-100, -100, 7]


def test_a_mixture_weighs_rows(tmp_path):
    a, b = write_ids(tmp_path / "a", [7] * 24), write_ids(tmp_path / "b", [8] * 4)
    dataset = PackedDataset({a: 3, b: 1}, 4, "split")
    assert Counter(item["input_ids"][0] for item in dataset) == {7: 6, 8: 2}


def test_a_batch_has_one_run_of_cu_seqlens():
    dataset = PackedDataset(numbered(4, 3, 2, 1), 4, cu_seqlens=True)
    (batch,) = DataLoader(dataset, 3)
    assert plain(batch["labels"]) == [plain(item["labels"]) for item in dataset]
    assert (plain(batch["cu_seqlens"]), batch["max_seqlen"]) == ([0, 4, 7, 8, 10, 12], 4)
    assert batch["cu_seqlens"].dtype == batch["cu_seq_lens_q"].dtype == np.int32
    for side in "qk":
        assert plain([batch[f"cu_seq_lens_{side}"], batch[f"max_length_{side}"]]) == [[0, 4, 7, 8, 10, 12], 4]


def job(ranks, rank, tokens=None, overflow="split"):
    dataset = PackedDataset(tokens or numbered(*(n * n % 23 for n in range(60))), 16, overflow)
    return DataLoader(dataset, 2, sampler=DistributedSampler(dataset, ranks, rank, seed=5))


def test_a_stored_state_resumes_in_the_same_rows():
    stored, loader = json.loads(FIXTURE.read_text()), job(2, 1)
    loader.load_state_dict(stored["state"])
    assert [plain(batch["input_ids"]) for batch in loader] == stored["rest"]
    assert [plain(batch["input_ids"]) for batch in islice(job(2, 1), 5, None)] == stored["rest"]
    for other in (job(2, 1, overflow="drop"), job(2, 1, numbered(*range(60)))):
        with pytest.raises(InvalidValueError, match="this state was saved with"):
            other.load_state_dict(stored["state"])


def test_bad_arguments(tmp_path):
    (tmp_path / "text.txt").write_text("words")
    two = [write_ids(tmp_path / "a", [1]), write_ids(tmp_path / "b", [1], tok=other_tokenizer())]
    for arguments, words in [
        ((numbered(1), 0), "seq_len"),
        ((numbered(1), 4, "cut"), "overflow must be"),
        ((numbered(0, 9), 4, "drop"), "nothing to pack"),
        ((tmp_path / "text.txt", 4), "TokenWriter"),
        (([[1, 2]], 4), "must be a TokenArray"),
        (([], 4), "empty"),
        ((two, 4), "different tokenizers"),
    ]:
        with pytest.raises(FlakemillError, match=words):
            PackedDataset(*arguments)

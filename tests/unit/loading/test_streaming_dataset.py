"""StreamingTokenDataset."""

import gzip
import lzma
import tracemalloc
from collections import deque

import numpy as np
import pyarrow as pa
import pytest

from flakemill import BPETokenizer, DataLoader, FlakemillError, StreamingTokenDataset
from flakemill.errors import InvalidValueError, MissingFileError
from flakemill.loading import stream
from support.loading import documents, joined, json_lines, names_in, plain, windows, write_shards

TOK = BPETokenizer()
TEXTS = documents(40)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_CHARACTERS", 100)


@pytest.fixture
def shards(tmp_path):
    return write_shards(tmp_path, [TEXTS[:25], [], TEXTS[25:]])


def test_windows_run_across_documents_and_files(shards, tmp_path):
    ids = joined(TEXTS, TOK)
    for length in (1, 16, 300):
        assert plain(StreamingTokenDataset(path=shards, tokenizer=TOK, seq_len=length)) == windows(
            ids, length
        )
    pairs = StreamingTokenDataset(shards, TOK, 16, targets=True)
    assert plain(DataLoader(pairs, 1000)) == [[windows(ids[:-1], 16), windows(ids[1:], 16)]]
    assert plain(DataLoader(pairs, 1000, collate_fn=list)) == [plain(pairs)]
    assert len(names_in(tmp_path)) == 3


def test_compressed_shards_and_another_field(tmp_path):
    packers = {
        "gz": gzip.compress,
        "xz": lzma.compress,
        "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    }
    for suffix, pack in packers.items():
        (tmp_path / f"{suffix}.jsonl.{suffix}").write_bytes(pack(json_lines([suffix], "body")))
    assert plain(StreamingTokenDataset(tmp_path / "*", TOK, 1, field="body")) == windows(
        joined(packers, TOK), 1
    )


@pytest.mark.filterwarnings("ignore:this epoch has no batch")
@pytest.mark.parametrize("ranks", [2, 5, 200])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_split_the_stream_with_no_overlap_and_no_gap(shards, ranks, shuffle):
    def share(rank, **options):
        return StreamingTokenDataset(
            shards, TOK, 9, shuffle=shuffle, num_replicas=ranks, rank=rank, **options
        )

    whole = plain(StreamingTokenDataset(shards, TOK, 9, shuffle=shuffle))
    assert len(whole) % ranks
    last_round = whole[-(len(whole) % ranks) :]
    filled = whole[: -len(last_round)] + (last_round * ranks)[:ranks]
    for rank in (0, 1, ranks - 1):
        assert plain(share(rank, exact=True)) == whole[rank::ranks]
        assert plain(share(rank)) == filled[rank::ranks]
        for size in (1, 3, 4):
            assert plain(DataLoader(share(rank), size)) == plain(
                DataLoader(np.array(filled[rank::ranks]), size)
            )
        assert plain(share(rank, drop_last=True)) == whole[rank::ranks][: len(whole) // ranks]
        assert len(list(DataLoader(share(rank), 4, drop_last=True))) == len(whole) // (4 * ranks)


def test_the_rank_is_looked_up_when_a_pass_starts(shards, monkeypatch):
    dataset = StreamingTokenDataset(shards, TOK, 9, exact=True)
    whole = plain(dataset)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert plain(dataset) == whole[1::3]
    assert plain(StreamingTokenDataset(shards, TOK, 9, num_replicas=1)) == whole


def test_a_shuffle_keeps_documents_whole_and_depends_on_seed_and_epoch_only(shards):
    def texts(loader):
        return TOK.decode([id for batch in plain(loader) for (id,) in batch]).split("</s>")[:-1]

    loader = DataLoader(StreamingTokenDataset(shards, TOK, 1, seed=4), 50)
    first, second = texts(loader), texts(loader)
    assert TEXTS != first != second
    assert sorted(first) == sorted(second) == sorted(TEXTS)
    again = StreamingTokenDataset(shards, TOK, 1, shuffle=True, seed=4)
    again.set_epoch(1)
    assert texts(DataLoader(again, 7, num_workers=3)) == second
    assert texts(DataLoader(StreamingTokenDataset(shards, TOK, 1, seed=5), 50)) != first


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{oops", "not valid JSON"),
        ('{"body": "x"}', "no field 'text'.*body"),
        ('{"text": null}', "None, not text"),
        ('{"text": "\\ud800"}', "lone surrogate"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "a.jsonl").write_bytes(json_lines(TEXTS) + f"\n{line}\n".encode())
    with pytest.raises(FlakemillError, match=rf"a\.jsonl, line 42.*{message}") as error:
        list(DataLoader(StreamingTokenDataset(tmp_path / "a.jsonl", TOK, 4), num_workers=1))
    assert "on_error" not in str(error.value)


def test_bad_arguments(shards, tmp_path):
    with pytest.raises(MissingFileError, match="nothing"):
        StreamingTokenDataset(tmp_path / "nothing_*.jsonl", TOK, 4)
    with pytest.raises(InvalidValueError, match="lower seq_len"):
        list(StreamingTokenDataset(shards, TOK, 10_000))
    with pytest.raises(InvalidValueError, match="orders and splits itself"):
        DataLoader(StreamingTokenDataset(shards, TOK, 4), shuffle=True)


def test_memory_is_flat(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_CHARACTERS", 10_000)
    peaks = []
    for files in (1, 10):
        dataset = StreamingTokenDataset(
            write_shards(tmp_path, [["word " * 200] * 60] * files), TOK, 512, seed=0
        )
        tracemalloc.start()
        deque(DataLoader(dataset, 8), 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 200_000  # keeping the further tokens would take a megabyte

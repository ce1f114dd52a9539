"""MemoryMappedTextDataset, over text and over token files."""

import os
import pickle
import resource
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flakemill import (
    BPETokenizer,
    DataLoader,
    MemoryMappedTextDataset,
    PackedDataset,
    StreamingTokenDataset,
    TokenWriter,
)
from flakemill.errors import FormatError, InvalidValueError, MissingFileError, OutOfRangeError
from flakemill.loading import identity, text_cache
from flakemill.results.result import Result
from support.loading import (
    documents,
    joined,
    json_lines,
    names_in,
    other_tokenizer,
    plain,
    windows,
    write_ids,
)
from support.results import gather_result, make_result

TOK = BPETokenizer()
TEXTS = documents(30)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "flakemill"


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "corpus.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    return tmp_path / "data" / "corpus.txt"


@pytest.fixture
def writers(monkeypatch):
    """Has an item for each time that text is tokenized."""
    made = []
    monkeypatch.setattr(text_cache, "TokenWriter", lambda *given: made.append(given) or TokenWriter(*given))
    return made


def test_items_are_windows_of_the_joined_documents(corpus):
    ids = joined(TEXTS, TOK)
    dataset = MemoryMappedTextDataset(path=corpus, tokenizer=TOK, seq_len=16)
    assert plain(dataset) == windows(ids, 16)
    assert (dataset[-1].tolist(), dataset[0].dtype) == (windows(ids, 16)[-1], np.int64)
    with pytest.raises(OutOfRangeError):
        dataset[len(dataset)]
    ((x, y),) = DataLoader(MemoryMappedTextDataset(corpus, TOK, 16, targets=True), 1000)
    assert (x.tolist(), y.tolist()) == (windows(ids[:-1], 16), windows(ids[1:], 16))
    assert not np.shares_memory(x, y)


def test_text_is_tokenized_once_for_each_content_and_tokenizer(corpus, writers):
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda length: MemoryMappedTextDataset(corpus, TOK, length), [8] * 4))
    assert names_in(corpus.parent) == ["corpus.txt"]
    moved = corpus.rename(corpus.with_name("no-suffix"))
    assert plain(MemoryMappedTextDataset(moved, TOK, 8)) == plain(together[3])
    assert len(writers) == 1
    other = other_tokenizer()
    assert plain(MemoryMappedTextDataset(moved, other, 8)) == windows(joined(TEXTS, other), 8)


def test_an_edit_that_keeps_size_and_mtime_is_noticed(corpus, cache, monkeypatch):
    monkeypatch.setattr(identity, "SMALLEST_REMEMBERED", 0)
    monkeypatch.setattr(identity, "CLOCK_TICK_NS", 0)
    MemoryMappedTextDataset(corpus, TOK, 3)
    assert len(names_in(cache / "digests")) == 1
    before = corpus.stat()
    while corpus.stat().st_ctime_ns == before.st_ctime_ns:
        corpus.write_bytes(corpus.read_bytes().replace(b"doc", b"DOC"))
    os.utime(corpus, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert MemoryMappedTextDataset(corpus, TOK, 3)[0].tolist() == TOK.encode("DOC")


def test_a_damaged_cache_is_made_again(corpus, cache):
    expected = plain(MemoryMappedTextDataset(corpus, TOK, 8))
    next(cache.glob("tokens/*.bin")).write_bytes(b"")
    assert plain(MemoryMappedTextDataset(corpus, TOK, 8)) == expected


def test_without_a_writable_home_cache_dir_is_enough(corpus, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(corpus))  # a file, in which not even root can make a folder
    with pytest.raises(InvalidValueError, match="pass cache_dir="):
        MemoryMappedTextDataset(corpus, TOK, 8)
    assert len(MemoryMappedTextDataset(corpus, TOK, 8, cache_dir=tmp_path / "scratch"))
    assert names_in(corpus.parent) == ["corpus.txt"]


def test_the_field_is_part_of_the_key(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "ab", "title": "cd"}')
    for field, text in [("text", "ab"), ("title", "cd")]:
        assert plain(MemoryMappedTextDataset(tmp_path / "a.jsonl", TOK, 2, field=field)) == [TOK.encode(text)]


def test_a_bad_line_leaves_nothing_in_the_cache(tmp_path, cache):
    (tmp_path / "a.jsonl").write_bytes(json_lines(TEXTS) + b"{oops\n")
    with pytest.raises(FormatError, match=r"a\.jsonl, line 31"):
        MemoryMappedTextDataset(tmp_path / "a.jsonl", TOK, 2)
    assert {path.suffix for path in cache.glob("tokens/*")} == {".lock"}


def test_token_files_are_found_however_they_are_named(tmp_path):
    prefix = write_ids(tmp_path / "out" / "tokens", range(9), mask=[1] * 9)
    for path in (prefix, f"{prefix}.bin", f"{prefix}.idx", prefix.parent, f"{prefix}*", [prefix]):
        assert plain(MemoryMappedTextDataset(path, seq_len=4)) == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize("shards", [5, 70])
def test_a_sharded_folder_reads_as_one_run_with_few_open_files(tmp_path, shards):
    ids, flags = [], []
    for number in range(shards):
        own = list(range(number, number + number % 4 * 3))
        mask = [id % 2 for id in own] if number % 3 else None
        write_ids(tmp_path / "store" / str(number) / "tokens", own, mask)
        (folder := tmp_path / "result" / "shards" / f"{number:03}").mkdir(parents=True)
        for file in (tmp_path / "store" / str(number)).iterdir():
            (folder / file.name).symlink_to(file)
        ids, flags = ids + own, flags + (mask or [1] * len(own))
    for name in ("._tokens.idx", "tokenizer.json", "model.bin"):
        (tmp_path / "result" / name).write_text("{}")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(names_in("/dev/fd")) + 40, limits[1]))
    try:
        dataset = MemoryMappedTextDataset(tmp_path / "result", seq_len=7, targets=True)
        (batch,) = DataLoader(pickle.loads(pickle.dumps(dataset)), 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert plain(batch) == [windows(ids[:-1], 7), windows(ids[1:], 7), windows(flags[1:], 7)]
    assert batch[2].dtype == np.bool_
    (tmp_path / "result" / "shards" / "003" / "tokens.idx").unlink()
    with pytest.raises(MissingFileError, match=r"003/tokens\.idx"):
        MemoryMappedTextDataset(tmp_path / "result", seq_len=7)


def test_linked_folders_count_each_time_but_not_in_a_circle(tmp_path):
    write_ids(tmp_path / "a" / "t", [1, 2])
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "a" / "up").symlink_to("..")
    assert plain(MemoryMappedTextDataset(tmp_path, seq_len=2)) == [[1, 2], [1, 2]]


def test_a_pickle_holds_no_tokens(tmp_path):
    dataset = MemoryMappedTextDataset(write_ids(tmp_path / "t", [1] * 50_000), seq_len=8)
    assert len(pickle.dumps(dataset)) < 3000


@pytest.mark.parametrize(
    ("train", "held_out"),
    [(["train"], "val"), (["train/t"], "validation/t"), ([f"t_{n}" for n in range(4)], "t_valid")],
)
@pytest.mark.parametrize("built", [False, True])
def test_validation_tokens_never_join_the_training_tokens_unasked(tmp_path, train, held_out, built):
    folder = tmp_path / "out"
    prefixes = [write_ids(folder / name, [1, 2]) for name in train]
    write_ids(folder / held_out, [3, 4])
    if built:
        make_result(folder)
    for path in folder, Result(folder), f"{folder}/**/*.bin":
        for kind in MemoryMappedTextDataset, PackedDataset:
            with pytest.raises(InvalidValueError, match="must not mix unasked"):
                kind(path, seq_len=2)
            assert len(kind(path, seq_len=2, split="all")) == len(train) + 1
        assert plain(MemoryMappedTextDataset(path, seq_len=2, split="validation")) == [[3, 4]]
    assert len(MemoryMappedTextDataset([*prefixes, folder / held_out], seq_len=2)) == len(train) + 1
    with pytest.raises(MissingFileError, match="no split 'test'"):
        MemoryMappedTextDataset(prefixes, seq_len=2, split="test")


def test_a_split_of_text(tmp_path):
    folder = make_result(tmp_path / "out", {"train.jsonl": json_lines("a"), "test.jsonl": json_lines("b")})
    for kind in MemoryMappedTextDataset, StreamingTokenDataset:
        with pytest.raises(InvalidValueError, match="must not mix unasked"):
            kind(Result(folder), TOK, 2)
        assert plain(kind(Result(folder), TOK, 2, split="test")) == [joined("b", TOK)]


def test_shards_come_in_the_manifest_s_order_or_else_by_name(tmp_path):
    for number, shard in enumerate(["a-1", "a", "b"]):
        write_ids(tmp_path / "shards" / shard / "t", [number] * 2)
    assert plain(MemoryMappedTextDataset(tmp_path / "shards", seq_len=2)) == [[0, 0], [1, 1], [2, 2]]
    result = Result(gather_result(tmp_path / "shards", tmp_path / "out", ["b", "a", "a-1"]))
    assert plain(MemoryMappedTextDataset(result, seq_len=2)) == [[2, 2], [1, 1], [0, 0]]
    assert plain(PackedDataset(result.tokens(), 2)) == plain(PackedDataset(result, 2))


def test_a_mixture_keeps_its_proportions_throughout_and_leaves_nothing_out(tmp_path):
    a, b, c = (
        write_ids(tmp_path / name, ids)
        for name, ids in [("a", range(120)), ("b", [200] * 9), ("c", [201] * 50)]
    )
    dataset = MemoryMappedTextDataset({a: 0.6, b: 0.3, c: 0.1, tmp_path / "unused": 0}, seq_len=4)
    items = plain(dataset)
    assert plain(DataLoader(dataset, 1000)) == [items]
    assert items == plain(MemoryMappedTextDataset({a: 6, b: 3, c: 1}, seq_len=4))
    for start in range(0, len(items), 20):
        assert Counter(max(item[0], 199) for item in items[start : start + 20]) == {199: 12, 200: 6, 201: 2}
    assert {id for item in items for id in item} == {*range(120), 200, 201}
    assert len(items) == 120


def test_different_tokenizers_are_refused(tmp_path):
    a, b = write_ids(tmp_path / "a", range(9)), write_ids(tmp_path / "b", range(9), tok=other_tokenizer())
    for path, tok in [({a: 1, b: 1}, None), (tmp_path, None), (b, TOK)]:
        with pytest.raises(InvalidValueError, match="different tokenizer"):
            MemoryMappedTextDataset(path, tok, 4)
    (tmp_path / "b.meta.json").unlink()
    assert len(MemoryMappedTextDataset({a: 1, b: 1}, seq_len=4)) == 4


def test_bad_arguments(corpus, tmp_path):
    prefix = write_ids(tmp_path / "t", range(4))
    for path, options, message in [
        (corpus, {}, "needs a tokenizer"),
        (prefix, {"seq_len": 4, "targets": True}, "has 4 tokens, and one item needs 5"),
        (prefix, {"seq_len": 0}, "seq_len"),
        ({prefix: -1}, {}, "zero or more"),
        ({prefix: float("nan")}, {}, "zero or more"),
        ({}, {}, "at least one"),
    ]:
        with pytest.raises(InvalidValueError, match=message):
            MemoryMappedTextDataset(path, **options)
    with pytest.raises(MissingFileError, match="absent"):
        MemoryMappedTextDataset(tmp_path / "absent")

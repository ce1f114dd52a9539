"""A dataset keeps the files that it opened, holds none of them open, and names those that it cannot read."""

import gzip
import io
import os
import pickle
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest

from flakemill import BPETokenizer, MemoryMappedTextDataset, PackedDataset, StreamingTokenDataset, TokenArray
from flakemill.errors import FlakemillError, FormatError
from flakemill.loading import token_run
from flakemill.tokens.mapping import live_maps
from support.loading import json_lines, names_in, plain, write_ids, write_shards

TOK = BPETokenizer()
FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def build(name, id_):
    for shard in range(2):
        write_ids(f"{name}/tokens/{shard}", [id_] * 8, [id_ % 2] * 8)
    write_shards(Path(name, "text"), [[name], [name]])


def open_all(folder):
    return [
        MemoryMappedTextDataset(f"{folder}/tokens", seq_len=4, targets=True),
        PackedDataset(f"{folder}/tokens", 8),
        StreamingTokenDataset(f"{folder}/text", TOK, 2),
    ]


@pytest.mark.parametrize("most_mapped", [0, 1000])
def test_a_dataset_stays_with_its_build_when_the_link_moves(monkeypatch, most_mapped):
    monkeypatch.setattr(token_run, "MOST_MAPPED", most_mapped)
    build("old", 11), build("new", 22)
    Path("result").symlink_to("old")
    datasets, array = open_all("result"), TokenArray.open("result/tokens/0")
    Path("result").unlink()
    Path("result").symlink_to("new")
    assert plain(datasets) == plain(pickle.loads(pickle.dumps(datasets))) == plain(open_all("old"))
    assert plain([array, array.masks]) == [[[11] * 8], [[1] * 8]]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_files_that_are_replaced_are_kept_or_refused(rebuilt):
    build("out", 11), build("new", 22)
    datasets = open_all("out")
    expected, pickles = plain(datasets[:2]), list(map(pickle.dumps, datasets))
    shutil.rmtree("out")
    if rebuilt:
        write_shards(Path("new/text"), [["newer"], ["newer"]])
        Path("new").rename("out")
    assert plain(datasets[:2]) == expected
    for data in pickles:
        with pytest.raises(FlakemillError, match="while in use"):
            plain(pickle.loads(data))


def test_no_file_stays_open_and_maps_are_bounded_and_freed(monkeypatch):
    build("out", 11)
    files, maps = len(names_in("/dev/fd")), live_maps()
    monkeypatch.setattr(token_run, "MOST_MAPPED", maps + 10)
    datasets = [open_all("out") for _ in range(20)]
    assert live_maps() <= maps + 10
    view = TokenArray.open("out/tokens/0")[0]
    assert len(names_in("/dev/fd")) == files
    assert plain(datasets[0]) == plain(datasets[-1])
    del datasets
    assert live_maps() <= maps + 1
    assert (view.tolist(), view.flags.writeable) == ([11] * 8, False)


def tar():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return data.getvalue()


def npy():
    np.save(data := io.BytesIO(), np.arange(9))
    return data.getvalue()


CRAWL = b"WARC/1.0\r\nWARC-Type: warcinfo\r\n\r\nSome words.\r\n"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("crawl.gz", gzip.compress(CRAWL, mtime=0), "crawl archive"),
        ("crawl.txt", CRAWL, "crawl archive"),
        ("cdx-00000", b'org,example)/ 20240101000000 {"status": "200"}\n', "index of a web crawl"),
        ("tokens.ds", np.arange(40, 120, dtype="<u2").tobytes(), "binary data"),
        ("a.pack", tar(), "tar archive"),
        ("a.npy", npy(), "NumPy array"),
        ("a.pkl", pickle.dumps(["words"], 4), "pickle"),
        ("dump.xml", b'<mediawiki xmlns="x">\n<page>', "XML document"),
        ("index.json", b'{"shards": [{"column_encodings": ["str"]}], "version": 2}', "MosaicML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(name, content, words):
    Path(name).write_bytes(content)
    for dataset in (MemoryMappedTextDataset, StreamingTokenDataset):
        with pytest.raises(FormatError, match=f"{name} is .*{words}"):
            list(dataset(name, TOK, 2))


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (struct.pack("<9sQBQ2i2q", b"MMIDIDX", 1, 8, 2, 1, 1, 0, 2), "fairseq"),
        (b"TNTIDX\0\0" + bytes(40), "older format"),
        (b"0 100\n100 120\n", "another tool"),
    ],
)
def test_another_tool_s_index_is_named(index, words):
    Path("data").mkdir()
    Path("data/corpus.idx").write_bytes(index)
    with pytest.raises(FormatError, match=words):
        MemoryMappedTextDataset("data", TOK, 2)


def test_a_stream_stays_with_a_file_whose_link_moves():
    build("old", 11), build("new", 22)
    Path("latest.jsonl").symlink_to("old/text/shard_0.jsonl")
    stream = StreamingTokenDataset("latest.jsonl", TOK, 3)
    Path("latest.jsonl").unlink()
    Path("latest.jsonl").symlink_to("new/text/shard_0.jsonl")
    assert list(map(TOK.decode, stream)) == ["old"]


def test_json_lines_under_another_name_are_not_read_as_text():
    Path("corpus.data").write_bytes(json_lines(["abc"]))
    Path("wide").write_text("abc\n", "utf-16")
    for name in ("corpus.data", "wide"):
        assert TOK.decode(MemoryMappedTextDataset(name, TOK, 3)[0]) == "abc"


def test_datasets_that_an_earlier_release_pickled_open():
    for file in FIXTURES.glob("tokens-v1.*"):
        shutil.copy(file, ".")
    Path("a.jsonl").write_text('{"text": "abcdefgh"}\n')
    os.utime("a.jsonl", (1, 1))
    assert plain(pickle.loads((FIXTURES / "datasets-v1.pkl").read_bytes())) == plain(
        [
            MemoryMappedTextDataset("tokens-v1", seq_len=2, targets=True),
            PackedDataset("tokens-v1", 4),
            StreamingTokenDataset("a.jsonl", TOK, 4),
        ]
    )

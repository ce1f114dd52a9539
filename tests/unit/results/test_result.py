"""`Result`, on results of every release and on plain folders."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pytest

import flakemill as fm
from flakemill.results import integrity
from flakemill.results.result import Result
from support.results import gather_result, make_result

FIXTURES = Path(__file__).parents[2] / "fixtures"
TRAIN = [{"id": 1, "text": "The mill turns."}, {"id": 4, "text": "A goat eats the quilt."}]
TOKENIZER = fm.BPETokenizer()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("name", ["result-v1-sharded", "result-v2"])
def test_a_stored_result_opens_whole(name):
    result = Result(FIXTURES / name)
    assert not any(integrity.check(result.path))
    assert (result.manifest.dataset, result.splits) == ("parts", ["test", "train"])
    assert result.manifest.upstream["clean"].cleaning[1]["dropped"] == {"short": 1}
    assert list(result.records("train")) == result.table("train").to_table().to_pylist() == TRAIN
    texts = [TOKENIZER.decode(ids, skip_special_tokens=True) for ids in result.tokens("train")]
    assert texts == [record["text"] for record in TRAIN]
    for read in result.records, result.table:
        with pytest.raises(fm.FlakemillError, match='split="train"'):
            read()
    assert result.table("all").count_rows() == 3


def test_a_result_of_the_first_release_holds_a_pickle():
    result = Result(FIXTURES / "result-v1")
    assert (result.splits, result.pickle_tables[0].rows) == (["train"], 210)
    with pytest.raises(fm.FlakemillError, match=r"flakemill\.load"):
        result.tokens()


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.jsonl.zst", "a.jsonl.xz", "a.parquet"])
@pytest.mark.parametrize("size", [1, 300_000, 3_000_000])
def test_a_table_has_the_values_of_the_records(tmp_path, name, size):
    first = {"day": "2024-01-01", "n": 1, "text": "x" * size, "meta": {"a": 2**60}}
    fm.write_records(tmp_path / "r/lang=en" / name, [first, {"n": 0.5, "meta": {"b": [True]}}])
    fm.write_records(tmp_path / "r/lang=fr" / name, [{"late": "007"}])
    assert Result(tmp_path / "r").table().to_table().drop_columns("text").to_pylist() == [
        {"day": "2024-01-01", "n": 1, "meta": {"a": 2**60, "b": None}, "lang": "en", "late": None},
        {"day": None, "n": 0.5, "meta": {"a": None, "b": [True]}, "lang": "en", "late": None},
        {"day": None, "n": None, "meta": None, "lang": "fr", "late": "007"},
    ]


def test_a_table_has_a_field_that_comes_late(tmp_path):
    fm.write_records(tmp_path / "r/a.jsonl", [{"text": "x" * 100}] * 30_000 + [{"late": 1}])
    assert Result(tmp_path / "r").table().to_table()["late"][-1].as_py() == 1


def test_a_table_of_csv_keeps_its_text_and_one_of_mixed_types_is_refused(tmp_path):
    result = Result(make_result(tmp_path / "csv", {"a.csv": "zip,town\n01234,Ely\n"}))
    assert result.table().to_table().to_pylist() == [{"zip": "01234", "town": "Ely"}]
    with pytest.raises(fm.FlakemillError, match=r"a\.jsonl.*'v'"):
        Result(make_result(tmp_path / "mixed", {"a.jsonl": '{"v": 7}\n{"v": "7"}\n'})).table()


def test_the_tokens_of_all_shards_are_one_array_in_their_order(tmp_path):
    documents = {"b": [[1, 2], [3]], "c": [], "a": [[4, 5, 6]]}
    for shard, rows in documents.items():
        with fm.TokenWriter(tmp_path / "shards" / shard / "text", TOKENIZER) as writer:
            for ids in rows:
                writer.add_ids(ids, [1] * len(ids))
    tokens = Result(gather_result(tmp_path / "shards", tmp_path / "out", list(documents))).tokens()
    whole = fm.TokenArray.from_lists([[1, 2], [3], [4, 5, 6]], pad_id=tokens.pad_id)
    assert [tokens[row].tolist() for row in (2, -2)] == [[4, 5, 6], [3]]
    assert (tokens[1:], tokens[[2, 0]]) == (whole[1:], whole[[2, 0]])
    assert tokens == whole == pickle.loads(pickle.dumps(tokens))
    assert tokens.masks.ids.tolist() == [1] * 6


def test_the_links_of_a_private_store_are_followed(tmp_path):
    store = tmp_path / "private/nix/store"
    folder = shutil.copytree(FIXTURES / "result-v2", store / "a-parts")
    (folder / "shards").rename(store / "b-shards")
    for name in integrity.files_in(store / "b-shards"):
        (folder / "shards" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "shards" / name).symlink_to(f"/nix/store/b-shards/{name}")
    result = Result(folder)
    assert list(fm.read_records(result, split="train")) == TRAIN
    assert (len(result.tokens()), os.fspath(Result(folder))) == (2, os.fspath(result))


def test_a_notebook_gets_a_summary_in_which_text_stays_text(tmp_path):
    rows = json.dumps({"a": 1}) + "\n"
    result = Result(make_result(tmp_path / "r", {"train.jsonl": rows * 1200}, name="<b>\x1b"))
    assert "train: 1,200 records in 1 file" in repr(result)
    assert "\x1b" not in repr(result)
    assert "Result &lt;b&gt;" in result._repr_html_()

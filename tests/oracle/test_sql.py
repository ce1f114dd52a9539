"""A result as a table in DuckDB, and its rows as they are printed."""

import json
import pickle

import duckdb
import numpy as np
import pytest

import flakemill as fm
from flakemill.cli.report.query import print_rows_as_json, print_table
from flakemill.host.inspection.sql import dataset_select
from flakemill.results.result import Result
from support.results import gather_result, make_result


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def rows(folder):
    with duckdb.connect() as database:
        return database.sql(dataset_select(database, Result(folder))).to_arrow_table().to_pylist()


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "jsonl.zst", "jsonl.gz", "jsonl.xz"])
def test_every_record_comes_in_order_with_its_split_and_shard(tmp_path, suffix):
    shards, early = tmp_path / "it's [here]/shards", {"day": "2024-01-01", "n": 2**60, "late": None}
    fm.write_records(shards / f"b/train.{suffix}", [early] * 30_000 + [{"late": {"a": ["007"]}}])
    fm.write_records(shards / f"a/train.{suffix}", [early])
    fm.write_records(shards / f"a/test.{suffix}", [early])
    fm.write_records(shards / f"b/test.{suffix}", [])
    found = rows(gather_result(shards, shards.parent / "out", ["b", "a"]))
    assert len(found) == 30_003
    assert found[-3:] == [
        {"day": None, "n": None, "late": {"a": ["007"]}, "split": "train", "shard": "b"},
        early | {"split": "test", "shard": "a"},
        early | {"split": "train", "shard": "a"},
    ]
    assert (tmp_path / "cache").exists() == (suffix == "jsonl.xz")


def test_the_columns_of_the_data_and_of_its_folders_are_kept(tmp_path):
    files = {"lang=en/a.csv": "split,zip\nleft,01234\n", "lang=o'k/a.csv": "split,zip\nright,7\n"}
    assert rows(make_result(tmp_path / "r", files)) == [
        {"split": "left", "zip": "01234", "lang": "en", "result_split": "train", "shard": None},
        {"split": "right", "zip": "7", "lang": "o'k", "result_split": "train", "shard": None},
    ]


def test_a_field_of_several_types_is_json(tmp_path):
    result = make_result(tmp_path / "r", {"a.jsonl": '{"v": 7}\n{"v": "7"}\n'})
    assert [json.loads(row["v"]) for row in rows(result)] == [7, "7"]


def test_token_files_and_pickled_datasets_are_tables(tmp_path):
    with fm.TokenWriter(tmp_path / "tokens/test", fm.BPETokenizer()) as writer:
        writer.add_ids([5, 6], [0, 1])
    assert rows(make_result(tmp_path / "tokens")) == [
        {"input_ids": [5, 6], "loss_mask": [0, 1], "split": "test", "shard": None}
    ]
    with fm.TokenWriter(tmp_path / "named/text", fm.BPETokenizer()) as writer:
        writer.add_records([{"id": 7, "text": "a"}, {"id": "b", "text": "b"}])
    assert [row["id"] for row in rows(make_result(tmp_path / "named"))] == ["7", "b"]
    bundle = {split: fm.TensorDataset(np.array([n])) for n, split in enumerate(["train", "test"])}
    found = rows(make_result(tmp_path / "pickled", {"corpus.pkl": pickle.dumps(bundle)}))
    assert [(row["column_0"], row["split"]) for row in found] == [(0, "train"), (1, "test")]


def test_text_sends_no_control_code(capsys):
    text = "a\x1b[2J\n\x9b\u202e字"
    relation = duckdb.sql(f"""select '{text}' as "{text}", 12 as n, 'nan'::double as n, null as nothing""")
    print_table(relation)
    spelt = "a\\x1b[2J\\n\\x9b\\u202e字"
    assert capsys.readouterr().out.splitlines() == [f"{spelt}   n    n  nothing", f"{spelt}  12  nan  NULL"]
    print_rows_as_json(relation)
    printed = capsys.readouterr().out
    assert printed.isascii() and "\x1b" not in printed
    assert [list(row.values()) for row in json.loads(printed)] == [[text, 12, "NaN", None]]

"""The rule for which files form which table, and that shards which see one file each agree with it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from flakemill import read_records, write_records
from flakemill.builder.gather import plan_gathering
from flakemill.errors import BuildError
from flakemill.formats.names import data_names
from flakemill.formats.splits import series_of, tell_splits
from flakemill.formats.tables import Table, find_tables, inherit
from flakemill.records.accounts.passes import collect, merge
from flakemill.results.manifest import Manifest

SOURCES = [
    ["a.jsonl", "b.jsonl", "stats.json", "README.md"],
    ["train.jsonl", "test.jsonl", "holdout.jsonl"],
    ["training_data/train.jsonl", "training_data/test.jsonl"],
    ["a.jsonl", "b.jsonl", "c.jsonl", "reviewsTrain.jsonl.gz"],
    ["a.txt", "b.txt", "c.txt", "the night train.txt"],
    ["a.txt", "b.txt", "c.txt", "train/d.txt"],
    ["a.txt", "b.txt", "c.txt", "Train1.txt"],
    ["wiki.train.txt", "wiki.test.txt"],
    ["corpus-00000-of-00001.jsonl", "more.jsonl", "again.jsonl"],
    [f"{name}-00000-of-00001.jsonl" for name in ("train", "test", "unsupervised")],
    ["contest/latest.jsonl", "lang=en/part-00000-of-00001.jsonl"],
]


@pytest.mark.skipif(not shutil.which("nix-instantiate"), reason="needs Nix")
def test_shards_of_one_file_read_the_same_training_rows_as_one_step(tmp_path, monkeypatch):
    rule = Path(__file__).parents[3] / "prepare/steps/source-files.nix"
    expression = (
        "{ rule, sources }: map (paths: { inherit (import rule { inherit paths; fail = throw; }) "
        "summary forShards; }) (builtins.fromJSON sources)"
    )
    command = ["nix-instantiate", "--eval", "--strict", "--json", "-E", expression, "--argstr", "rule", rule]
    plans = json.loads(subprocess.check_output([*command, "--argstr", "sources", json.dumps(SOURCES)]))

    def training_rows(folder, names):
        for name in names:
            write_records(tmp_path / "row.jsonl", [{"name": name}])
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "row.jsonl").rename(folder / name)
        return [json.dumps(record) for record in read_records(folder, split="train")]

    for number, (names, plan) in enumerate(zip(SOURCES, plans, strict=True)):
        assert json.loads(plan["summary"])["hasSplits"] == tell_splits(data_names(names)), names
        whole, parts = training_rows(tmp_path / str(number), names), []
        for shard, name in enumerate(plan["forShards"]):
            with monkeypatch.context() as patch:
                patch.setenv("dataset", str(folder := tmp_path / f"{number}-{shard}"))
                patch.setenv("shard", str(shard))
                patch.setenv("FLAKEMILL_WHOLE_SOURCE", plan["summary"])
                parts += training_rows(folder, [name])
        assert whole
        assert sorted(parts) == sorted(whole), names


def test_a_split_that_no_shard_has_is_an_error_when_they_are_gathered(tmp_path, monkeypatch):
    def shard(name, split):
        write_records(tmp_path / name / f"{name}.jsonl", [{"n": 1}])
        with monkeypatch.context() as patch:
            patch.setenv("dataset", str(tmp_path / name))
            patch.setenv("shard", name)
            patch.setenv("FLAKEMILL_COUNTS", str(journals := tmp_path / f"{name}-{split}"))
            list(read_records(tmp_path / name, split=split))
        assert [entry["operation"] for entry in merge(collect(journals))] == ["read_records"]
        passes = [[it.operation, it.label, it.key, it.counts] for it in collect(journals)]
        return Manifest(name="a", files={}, passes=passes)

    assert plan_gathering({name: shard(name, "test") for name in ("train", "test")}).manifest.shards
    with pytest.raises(BuildError, match="split='tset', which no shard"):
        plan_gathering({name: shard(name, "tset") for name in ("train", "test")})


def test_a_shards_files_belong_where_its_source_does():
    made = find_tables(["a.parquet", "b.parquet"])
    assert inherit(made, [Table(("x.jsonl",), "test")]) == [Table(("a.parquet", "b.parquet"), "test")]
    source = [Table(("a.jsonl.gz",), "train", "raw"), Table(("c.jsonl",), "test", "raw")]
    assert inherit(made, source) == [Table(("a.parquet",), "train", "raw"), Table(("b.parquet",))]
    assert inherit(find_tables(["dev.jsonl"]), source[:1]) == [Table(("dev.jsonl",), "dev", "raw")]


def test_a_series_is_a_name_without_its_split_and_numbers():
    names = ["clean.jsonl", "shards/x-1/lang=en/clean-train-00000-of-00002.parquet", "test/clean_7.csv.gz"]
    assert set(map(series_of, names)) == {"clean"}
    assert series_of("rejected.jsonl") == "rejected"

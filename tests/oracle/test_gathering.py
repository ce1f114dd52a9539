"""`datasets` opens the shards that we gather with the right values, or gathering names the field."""

import json
import shutil

import datasets
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Features

from flakemill import FlakemillError, write_records
from flakemill.builder.gather import plan_gathering
from flakemill.results import integrity
from flakemill.results.manifest import Manifest
from flakemill.results.result import Result
from support.results import gather_result, make_result


@pytest.fixture
def shards(tmp_path):
    return tmp_path / "shards"


def gathered(shards, order=None):
    out = gather_result(shards, shards.parent / "out", order)
    assert not any(integrity.check(out))
    return out


def loaded(out):
    return datasets.load_dataset(str(out), cache_dir=out.parent / "hf")


def write_texts(shards, name, texts):
    for number, text in enumerate(texts):
        (shards / str(number)).mkdir(parents=True)
        (shards / str(number) / name).write_text(text)


@pytest.mark.parametrize("name", ["part-{}.parquet", "out.jsonl"])
def test_shards_of_narrower_types_open_as_one_dataset(shards, name):
    every = [
        [],
        [{"a": None, "b": 1, "c": [], "d": {"x": 1}}],
        [{"b": 0.5, "a": "x", "c": [[1]], "d": {"y": True}, "e": [{"z": 1}]}],
    ]
    for number, records in enumerate(every):
        write_records(shards / str(number) / name.format(number), records)
    out = gathered(shards)
    assert (
        loaded(out)["train"].to_list()
        == Result(out).table().to_table().to_pylist()
        == [
            {"a": None, "b": 1, "c": [], "d": {"x": 1, "y": None}, "e": None},
            {"a": "x", "b": 0.5, "c": [[1]], "d": {"x": None, "y": True}, "e": [{"z": 1}]},
        ]
    )


def test_shards_that_agree_and_other_tables_are_only_linked(shards):
    for shard in "01":
        write_records(shards / shard / "a.parquet", [{"a": 1}])
        write_records(shards / shard / "b.parquet", [{"a": "x", "b": 1}])
        write_records(shards / shard / "c.jsonl", [{"a": ["x", None][int(shard)]}])
    out = gathered(shards)
    assert [(out / name).is_symlink() for name in Manifest.read(out).files] == [True] * 6


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
@pytest.mark.parametrize("odd", [2, 3, 4])
def test_the_shard_and_the_field_that_disagree_are_named(shards, name, odd):
    for shard in range(5):
        value = "01234" if shard == odd else 90210 if shard else None
        write_records(shards / str(shard) / name, [{"meta": {"id": value}}])
    with pytest.raises(FlakemillError, match=f"shard {odd}: the field 'meta.id' of `{name}`"):
        gathered(shards)


def labelled(path, *names):
    write_records(path, [{"label": 0}], schema=Features(label=ClassLabel(names=list(names))))


@pytest.mark.parametrize("other", ["a.parquet", "test.parquet", "web.parquet"])
def test_shards_that_name_their_labels_differently_are_refused(shards, other):
    labelled(shards / "0/a.parquet", "no", "yes")
    labelled(shards / "1" / other, "yes", "no")
    with pytest.raises(FlakemillError, match="field 'label'"):
        gathered(shards)


def test_an_empty_shard_takes_the_labels_of_the_others(shards):
    labelled(shards / "1/a.parquet", "no", "yes")
    (shards / "0").mkdir()
    pq.write_table(
        pq.read_table(shards / "1/a.parquet")[:0].replace_schema_metadata(), shards / "0/a.parquet"
    )
    assert loaded(gathered(shards))["train"].features["label"].names == ["no", "yes"]


LONG = json.dumps({"v": 1, "text": "x" * 1000}) + "\n"


@pytest.mark.parametrize(
    ("name", "texts", "last"),
    [
        ("a.jsonl", ['{"v": null}\n', '{"v": null}\n' * 300_000 + '{"v": 1}\n'], [None, 1]),
        ("a.jsonl", [LONG * 11_000 + '{"v": 0.5}\n', LONG], [0.5, 1]),
        ("a.jsonl", ['{"v": 1}\n', '{"v": "a"}\n{"v": [1]}\n'], ["a", [1]]),
        ("a.jsonl", ['{"v": "soon"}\n', '{"v": "2024-01-01"}\n'], ["soon", "2024-01-01"]),
        ("a.csv", ["v\n2024-01-01\n", "v\nsoon\n"], ["2024-01-01", "soon"]),
        ("a.csv", ["n,v\n1,90210\n", "n,v\n2,01234\n"], ["90210", "01234"]),
        ("a.tsv", ["n\tv\n1\t1\n", "n\tv\n2\t0.5\n"], [1, 0.5]),
    ],
    ids=range(7),
)
def test_types_in_text_are_found_in_all_of_every_shard(shards, name, texts, last):
    write_texts(shards, name, texts)
    assert loaded(gathered(shards))["train"][-2:]["v"] == last


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("a.jsonl", ['{"v": 0.5}\n', f'{{"v": {2**60 + 1}}}\n']),
        ("a.csv", ["n,w\n1,1\n", "n,w,v\n2,1,x\n"]),
    ],
)
def test_text_files_that_fit_no_one_schema(shards, name, texts):
    write_texts(shards, name, texts)
    with pytest.raises(FlakemillError, match="field 'v'"):
        gathered(shards)


def test_the_order_and_the_splits_are_told_to_datasets(shards):
    for shard in "b", "a[1]", "train_c":
        for split in "train", "val":
            write_records(shards / shard / f"{split}.parquet", [{"v": f"{shard} {split}"}])
    out = gathered(shards, ["b", "train_c", "a[1]"])
    assert {split: list(rows["v"]) for split, rows in loaded(out).items()} == {
        "train": ["b train", "train_c train", "a[1] train"],
        "validation": ["b val", "train_c val", "a[1] val"],
    }
    assert [record["v"] for record in Result(out).records("val")] == ["b val", "train_c val", "a[1] val"]


def test_the_manifest_follows_from_those_of_the_shards_alone(shards):
    write_records(shards / "0/train.parquet", [{"a": None}])
    write_records(shards / "1/train.parquet", [{"a": "x"}] * 2)
    manifests = {name: Manifest.read(make_result(shards / name, is_shard=True)) for name in "10"}
    shutil.rmtree(shards)
    manifest, narrower, _ = plan_gathering(manifests)
    (table,) = manifest.tables
    assert (table.files, table.split, table.rows) == (
        ("shards/1/train.parquet", "shards/0/train.parquet"),
        "train",
        3,
    )
    assert list(narrower) == ["shards/0/train.parquet"]

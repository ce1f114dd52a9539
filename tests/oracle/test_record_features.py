"""`datasets` reads back the features of what we write, and opens the shards that we gather."""

import json

import datasets
import pyarrow.parquet as pq
import pytest
from datasets import Array2D, ClassLabel, Features, Image, Json, List, Value

from flakemill import FlakemillError, keep, mix, read_records, split, write_records
from flakemill._files import sha256_of
from flakemill.builder.shard_schemas import agree
from flakemill.results.measure import measure

FEATURES = Features(
    label=ClassLabel(names=["calm", "rough"]),
    tags=List(ClassLabel(names=["a", "b"])),
    vector=List(Value("float32")),
    grid=Array2D((1, 2), "int16"),
    image=Image(decode=False),
    more=Json(),
)
RECORD = {"label": 1, "tags": [1, 0], "vector": [0.5], "grid": [[1, 2]], "more": {"a": [1, "x"]}}
RECORD["image"] = {"bytes": b"not decoded", "path": "a.png"}


def opened(path):
    return datasets.Dataset(pq.read_table(path))


def test_features_are_declared_and_then_flow(tmp_path):
    first, second = tmp_path / "a.parquet", tmp_path / "b.parquet"
    write_records(first, [RECORD | {"label": "rough", "tags": ["b", "a"], "image": None}], schema=FEATURES)
    assert opened(first).to_list()[0]["tags"] == [1, 0]

    def with_image(record):
        record["image"] = RECORD["image"]
        return record

    for records in (
        lambda: (with_image(r) for _, r in split(read_records(first), {"all": 1}, "label")),
        lambda: keep(opened(second), bool, "empty"),
    ):
        write_records(second, records())
        assert (opened(second).features, opened(second)[0]) == (FEATURES, RECORD)


def test_an_image_file_is_embedded(tmp_path):
    (tmp_path / "a.png").write_bytes(b"not decoded")
    write_records(tmp_path / "a.parquet", [RECORD | {"image": str(tmp_path / "a.png")}], schema=FEATURES)
    assert opened(tmp_path / "a.parquet")[0] == RECORD


@pytest.mark.parametrize("wrong", [{"label": "stormy"}, {"label": 2}, {"label": 0.5}, {"vector": ["x"]}])
def test_a_value_outside_its_feature_is_refused(tmp_path, wrong):
    with pytest.raises(FlakemillError, match=f"field '{next(iter(wrong))}'"):
        write_records(tmp_path / "a.parquet", [wrong], schema=FEATURES)


def labelled(path, *names):
    write_records(path, [{"label": 0}], schema=Features(label=ClassLabel(names=list(names))))
    return read_records(path)


def test_labels_with_other_names_are_not_passed_off_as_one_kind(tmp_path):
    sources = [labelled(tmp_path / "a.parquet", "no", "yes"), labelled(tmp_path / "b.parquet", "yes", "no")]
    with pytest.warns(UserWarning, match="feature of 'label'"):
        write_records(tmp_path / "c.parquet", mix(sources, [1, 1]))
    assert opened(tmp_path / "c.parquet").features == Features(label=Value("int64"))


def gathered(out):
    paths = sorted(out.glob("shards/*/*"))
    files = {path.relative_to(out).as_posix(): measure(path) | {"sha256": sha256_of(path)} for path in paths}
    warnings = agree(out, files)
    assert all(sha256_of(out / name) == entry["sha256"] for name, entry in files.items())
    return " ".join(warnings)


@pytest.mark.parametrize("name", ["part-{}.parquet", "out.jsonl"])
def test_shards_of_narrower_types_open_as_one_dataset(tmp_path, name):
    shards = [
        [],
        [{"a": None, "b": 1, "c": [], "d": {"x": 1}}],
        [{"b": 0.5, "a": "x", "c": [[1]], "d": {"y": True}, "e": [{"z": 1}]}],
    ]
    for number, records in enumerate(shards):
        write_records(tmp_path / f"out/shards/{number}" / name.format(number), records)
    gathered(tmp_path / "out")
    assert datasets.load_dataset(
        str(tmp_path / "out"), split="train", cache_dir=tmp_path / "hf"
    ).to_list() == [
        {"a": None, "b": 1, "c": [], "d": {"x": 1, "y": None}, "e": None},
        {"a": "x", "b": 0.5, "c": [[1]], "d": {"x": None, "y": True}, "e": [{"z": 1}]},
    ]


def test_shards_that_agree_and_other_tables_are_left_alone(tmp_path):
    for shard in "01":
        write_records(tmp_path / f"shards/{shard}/a.parquet", [{"a": 1}])
        write_records(tmp_path / f"shards/{shard}/b.parquet", [{"a": "x", "b": 1}])
        write_records(tmp_path / f"shards/{shard}/c.jsonl", [{"a": ["x", None][int(shard)]}])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    gathered(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_the_field_on_which_shards_disagree_is_named(tmp_path, name):
    for shard, value in enumerate([{"id": 1}, {"id": "x"}]):
        write_records(tmp_path / f"shards/{shard}" / name, [{"meta": value}])
    assert f"field 'meta.id' of `{name}`" in gathered(tmp_path)


def test_shards_that_name_their_labels_differently_are_reported(tmp_path):
    labelled(tmp_path / "shards/0/a.parquet", "no", "yes")
    labelled(tmp_path / "shards/1/a.parquet", "yes", "no")
    assert "field 'label'" in gathered(tmp_path)
    assert json.loads(pq.read_schema(tmp_path / "shards/1/a.parquet").metadata[b"huggingface"])


def loaded(tmp_path, name, *shards):
    for number, text in enumerate(shards):
        (tmp_path / f"out/shards/{number}").mkdir(parents=True)
        (tmp_path / f"out/shards/{number}" / name).write_text(text)
    if warning := gathered(tmp_path / "out"):
        return warning
    return list(datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=tmp_path / "hf")["v"])


def test_a_type_that_comes_late_in_a_shard(tmp_path):
    null = '{"v": null}\n'
    assert loaded(tmp_path, "a.jsonl", null, null * 300_000 + '{"v": 1}\n') == [None] * 300_001 + [1]


def test_dates_in_csv_are_text(tmp_path):
    assert loaded(tmp_path, "a.csv", "v\n2024-01-01\n", "v\nsoon\n") == ["2024-01-01", "soon"]


@pytest.mark.parametrize(
    ("name", "shards"),
    [
        ("a.jsonl", ['{"v": 1}\n', '{"v": "a"}\n{"v": [1]}\n']),
        ("a.jsonl", ['{"v": "2024-01-01"}\n', '{"v": "soon"}\n']),
        ("a.csv", ["n,v\n1,1\n", "n,v\n2,x\n"]),
        ("a.tsv", ["n\tv\n1\t1\n", "n\tv\n2\t0.5\n"]),
        ("a.csv", ["n,w\n1,1\n", "n,w,v\n2,1,x\n"]),
    ],
)
def test_text_files_that_fit_no_one_schema(tmp_path, name, shards):
    assert "field 'v'" in loaded(tmp_path, name, *shards)

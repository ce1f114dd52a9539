"""`datasets` reads back the features of what we write, and opens the shards that we gather."""

import sys

import datasets
import pyarrow.parquet as pq
import pytest
from datasets import Array2D, Audio, ClassLabel, Features, Image, Json, List, Value

from flakemill import FlakemillError, keep, mix, read_records, split, write_records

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
    with pytest.raises(FlakemillError, match="source 0 and source 1 disagree on the field 'label'"):
        list(mix(sources, [1, 1]))
    with pytest.raises(FlakemillError, match=r"a.parquet and .*b.parquet disagree"):
        list(read_records(tmp_path))
    for times in 1, 1024:
        copies = [{**next(read_records(tmp_path / name))} for name in ["a.parquet", "b.parquet"]]
        with pytest.raises(FlakemillError, match=r"its labels are .*no.* in some records"):
            write_records(tmp_path / "c.parquet", copies[:1] * times + copies[1:])


@pytest.mark.parametrize("is_renumbered", [False, True])
def test_copies_keep_the_names_of_labels_unless_they_renumber_them(tmp_path, is_renumbered):
    write_records(tmp_path / "a.parquet", [RECORD, RECORD | {"label": 0}], schema=FEATURES)
    copies = [{**r, "label": r["label"] ^ is_renumbered} for r in read_records(tmp_path / "a.parquet")]
    write_records(tmp_path / "b.parquet", copies)
    plain = {"label": Value("int64")} if is_renumbered else {}
    assert opened(tmp_path / "b.parquet").features == FEATURES | plain


def test_a_schema_may_rename_labels_but_not_renumber_them(tmp_path):
    def written(*names):
        schema = Features(label=ClassLabel(names=list(names)))
        return write_records(
            tmp_path / "b.parquet", labelled(tmp_path / "a.parquet", "no", "yes"), schema=schema
        )

    assert written("nay", "aye") == written("no", "yes", "maybe") == 1
    with pytest.raises(FlakemillError, match="and the schema has"):
        written("yes", "no")


@pytest.mark.parametrize("feature", [Audio, Image])
def test_encoded_media_need_no_library(tmp_path, monkeypatch, feature):
    schema = Features(clip=feature(decode=False))
    (tmp_path / "a.wav").write_bytes(b"RIFF")
    forms = [
        b"RIFF",
        {"bytes": b"RIFF", "path": "b.wav"},
        tmp_path / "a.wav",
        {"path": str(tmp_path / "a.wav")},
    ]
    with monkeypatch.context() as patch:
        for module in "torch", "torchcodec", "PIL":
            patch.setitem(sys.modules, module, None)
        write_records(tmp_path / "a.parquet", [{"clip": it} for it in forms], schema=schema)
    stored = opened(tmp_path / "a.parquet")
    assert stored.features == schema
    assert list(stored["clip"]) == [
        {"bytes": b"RIFF", "path": it} for it in (None, "b.wav", "a.wav", "a.wav")
    ]

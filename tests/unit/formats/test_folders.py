"""Folders as other tools write them give the right records, or a message that names the cause."""

import datetime
import glob
import json
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakemill import read_records, write_records
from flakemill.errors import FormatError, InvalidValueError, MissingFileError, MissingPackageError
from flakemill.formats.listing import find_data
from flakemill.formats.table_logs import require_outside_tables, require_whole_tables

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def folder(tmp_path):
    """Each file holds one record, whose text is the file's name."""

    def make(*names):
        for name in names:
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if name.endswith((".parquet", ".gz")):
                write_records(path, [{"text": name}])
            elif name.endswith(".arrow"):
                with pa.ipc.new_stream(path, pa.schema({"text": pa.string()})) as writer:
                    writer.write_table(pa.table({"text": [name]}))
            else:
                path.write_text(json.dumps({"text": name}) if ".json" in name else name)
        return tmp_path / "data"

    return make


def texts(path, **options):
    return [record["text"] for record in read_records(path, **options)]


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        [f"plain/{name}-00000-of-00001.parquet" for name in ("train", "validation", "test")],
        ["snli_1.0_train.jsonl", "snli_1.0_dev.jsonl", "snli_1.0_test.jsonl"],
        ["train/test_tubes.txt", "val/part-00000-of-00001.jsonl", "test/a.txt"],
        ["training_data/Train1.txt", "training_data/valid.txt", "training_data/test.txt"],
        [f"{name}/data-00000-of-00001.arrow" for name in ("train", "validation", "test")],
        [f"shards/data_{name}_jsonl-0a1b/rows.jsonl" for name in ("train", "validation", "test")],
    ],
)
def test_splits(folder, train, validation, test):
    path = folder(train, validation, test)
    for split, name in ("train", train), ("validation", validation), ("test", test):
        assert texts(path, split=split) == texts(path / "**" / "*", split=split) == [name]
    for pattern in path, path / "**" / "*":
        with pytest.raises(InvalidValueError, match=r'holds the splits .*test, train.*split="all"'):
            texts(pattern)
    assert sorted(texts(path, split="all")) == sorted([train, validation, test])
    with pytest.raises(MissingFileError, match=r"no split 'tarin'\. It holds the splits .*train"):
        texts(path, split="tarin")
    assert len(texts([path / train, path / test])) == 2


def test_splits_with_other_names_are_kept_apart(folder):
    names = ["auxiliary_train", "dev", "test_matched", "test_mismatched", "unsupervised", "validation"]
    path = folder(*(f"{name}-00000-of-00001.parquet" for name in names))
    for name in names:
        assert texts(path, split=name) == [f"{name}-00000-of-00001.parquet"]
    for name in "train", "test":
        with pytest.raises(MissingFileError, match="test_matched"):
            texts(path, split=name)


def test_a_folder_without_splits_is_for_training_unless_it_is_named_otherwise(folder):
    path = folder("books/contest.txt", "books/part-00000-of-00001.txt", "test/a.txt")
    assert len(texts(path / "books", split="train")) == 2
    with pytest.raises(MissingFileError, match="holds the split test"):
        texts(path / "test", split="train")
    assert texts(path, split="test") == ["test/a.txt"]
    with pytest.raises(InvalidValueError, match=r"split test and files that tell no split.*contest"):
        texts(path)


def test_a_pushed_name_counts_for_more_than_its_folder(folder):
    train, test = (f"train/{name}-00000-of-00001.parquet" for name in ("train", "test"))
    assert texts(folder(train, test), split="train") == [train]


def test_a_split_word_in_a_few_titles_is_no_split(folder):
    assert len(texts(folder("a.txt", "b.txt", "c.txt", "the night train.txt", "the test.txt"))) == 5


def test_partition_columns_return_with_their_values(tmp_path):
    rows = [
        {"text": "a", "place": "São Paulo/SP", "year": 2020, "zip": "01234"},
        {"text": "b", "place": None, "year": -5, "zip": "12345"},
    ]
    path = tmp_path / "run=1"
    pq.write_to_dataset(pa.Table.from_pylist(rows), path, partition_cols=["place", "year", "zip"])
    for name in "_SUCCESS", "_common_metadata", ".part-0.crc":
        (path / name).write_text("{}")
    assert list(read_records(path)) == list(read_records(path / "*/*/*/*.parquet")) == rows


def test_a_files_own_column_wins_over_its_folder(tmp_path):
    write_records(tmp_path / "lang=en/a.jsonl", [{"lang": "en-GB"}, {"text": "a"}])
    assert list(read_records(tmp_path)) == [{"lang": "en-GB"}, {"text": "a", "lang": "en"}]


def test_an_unfinished_job_is_refused(folder):
    path = folder("a.parquet", "_temporary/0/b.parquet")
    for pattern in path, path / "*.parquet":
        with pytest.raises(FormatError, match="did not finish"):
            texts(pattern)
    assert texts(folder("_SUCCESS")) == ["a.parquet"]


def test_a_delta_table_gives_its_latest_version(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    table, day = tmp_path / "lake", datetime.date(2020, 2, 29)
    rows = [
        {"text": "kept", "ok": False, "day": day, "zip": "1 a/%"},
        {"text": "erased", "ok": False, "day": day, "zip": "1 a/%"},
        {"text": "plain", "ok": None, "day": day, "zip": "12"},
    ]
    deltalake.write_deltalake(table, pa.Table.from_pylist(rows), partition_by=["ok", "day", "zip"])
    deltalake.DeltaTable(table).delete("text = 'erased'")
    deltalake.DeltaTable(table).create_checkpoint()
    (table / f"_delta_log/{0:020}.json").unlink()
    write_records(table / "never-committed.parquet", [{"text": "lost"}])
    assert sorted(texts(table)) == sorted(texts(table / "**/*.parquet")) == ["kept", "plain"]
    assert list(read_records(table / "ok=false")) == rows[:1]

    later = {
        **rows[2],
        "text": "wider",
        "ok": True,
        "sent": datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC),
    }
    deltalake.write_deltalake(table, pa.Table.from_pylist([later]), mode="append", schema_mode="merge")
    theirs = deltalake.DeltaTable(table).to_pyarrow_dataset().to_table().sort_by("text").to_pylist()
    assert sorted(read_records(table), key=lambda row: row["text"]) == theirs

    shutil.rmtree(table / "ok=false")
    with pytest.raises(MissingFileError, match="lacks 1 of the 3 files"):
        texts(table)


def test_a_delta_table_that_would_be_misread_is_refused(tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    table, settings = pa.table({"text": ["a"]}), {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, table, configuration=settings)
    with pytest.raises(FormatError, match=r"deletionVectors.*Export the table"):
        texts(tmp_path)
    (tmp_path / f"_delta_log/{0:020}.json").write_text('{"add": "a.parquet"}')
    with pytest.raises(FormatError, match="cannot be read"):
        texts(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(MissingPackageError, match=r'pythonPackages = . "deltalake" .;'):
        texts(tmp_path)


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
        ("data/_committed_12", "Databricks"),
        ("data/_started_12", "Databricks"),
    ],
)
def test_other_logs_are_refused(folder, log, kind):
    path = folder("data/a.parquet", log)
    for pattern in path, path / "data", path / "data/*.parquet":
        with pytest.raises(FormatError, match=kind):
            texts(pattern)


def test_save_to_disk_lists_its_files(folder):
    current = "data-00000-of-00001.arrow"
    path = folder(current, "data-00001-of-00002.arrow", "cache-0123456789abcdef.arrow", "dataset_info.json")
    (path / "state.json").write_text(json.dumps({"_data_files": [{"filename": current}]}))
    assert texts(path) == [current]
    (path / current).unlink()
    with pytest.raises(MissingFileError, match="lacks 1 of the 1 files"):
        texts(path)


def test_save_to_disk_lists_its_splits(folder):
    path = folder(*(f"{split}/data-00000-of-00001.arrow" for split in ("train", "withdrawn")))
    (path / "dataset_dict.json").write_text('{"splits": ["train"]}')
    assert texts(path, split="all") == ["train/data-00000-of-00001.arrow"]


def test_pages_are_text_when_asked_for_and_never_left_out_in_silence(folder):
    path = folder("a.md", "b.md", "c.rst", "README.md", "robots.txt")
    assert texts(path, format="text") == ["a.md", "b.md", "c.rst", "robots.txt"]
    with pytest.raises(FormatError, match=r"a\.md, b\.md.*format="):
        texts(path)


def test_what_only_describes_data_is_left_out(folder):
    others = "notice.txt", "config.json", "train-stats.json", "log.txt", "plot.png", "load.py", "NOTES.md"
    assert texts(folder("a.jsonl", "a.jsonl.dvc", "Dockerfile", "VERSION", "Icon\r", *others)) == ["a.jsonl"]
    (folder() / "report.json").write_text('[{"text": "a"}]')
    with pytest.raises(FormatError, match=r"report\.json holds records"):
        texts(folder())


def test_a_doubtful_name_beside_data_of_its_kind_needs_a_glob(folder):
    path = folder("license-plates.txt", "notice.txt", "report.txt")
    with pytest.raises(FormatError, match=r"notice\.txt may be data"):
        texts(path)
    assert texts(path / "*.txt") == ["license-plates.txt", "notice.txt", "report.txt"]


@pytest.mark.parametrize(
    ("train", "test"), [("trainset.txt", "testset.txt"), ("reviewsTrain.txt", "reviewsTestData.txt")]
)
def test_a_split_is_found_in_a_compound_name(folder, train, test):
    assert texts(folder(train, test), split="train") == [train]


def test_splits_of_which_none_is_usual_are_not_taken_for_training(folder):
    path = folder(*(f"{name}/data-00000-of-00001.arrow" for name in ("fit", "holdout")))
    with pytest.raises(InvalidValueError, match="splits fit, holdout"):
        texts(path)
    with pytest.raises(MissingFileError, match="splits fit, holdout"):
        texts(path, split="train")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.jsonl", "train.parquet"], "both train.jsonl and train.parquet"),
        (["a.jsonl", "a.jsonl.gz"], "both a.jsonl and a.jsonl.gz"),
        (["a (1).jsonl", "a.jsonl"], r"both a.jsonl and a \(1\).jsonl"),
        (["a(1).jsonl", "a.jsonl"], "same records twice"),
        (["a - Copy (2).jsonl", "a.jsonl"], "same records twice"),
        (["Copy of a.jsonl", "a.jsonl"], "same records twice"),
        (["a_1_of_3.jsonl", "a_2_of_3.jsonl"], "only 2 of the 3 files"),
        (["a-000-of-001.jsonl", "a-000-of-002.jsonl", "a-001-of-002.jsonl"], "several sets"),
        (["jsonl/a.jsonl", "parquet/a.parquet"], "same records twice"),
        (["a-00000-of-00001.parquet", "a.jsonl"], "same records twice"),
        (["a.parquet", "about.json"], "about.json is one JSON object"),
        (["a-00000-of-00003.parquet", "a-00002-of-00003.parquet"], "only 2 of the 3 files"),
        (["a-00000-of-00009.parquet"], "only 1 of the 9 files"),
        (["a-00000-of-00001.jsonl", "a-00000-of-00002.jsonl", "a-00001-of-00002.jsonl"], "several sets"),
        ([f"a-00000-of-00001-{digit * 16}.parquet" for digit in "ab"], "several sets"),
    ],
)
def test_files_that_are_not_one_whole_dataset_are_refused(folder, names, message):
    path = folder(*names)
    with pytest.raises((FormatError, MissingFileError), match=message):
        texts(path)
    assert texts([path / name for name in names]) == names


@pytest.mark.parametrize("other", ["b.jsonl.zip", "b.jsonl.1", "b.avro", "part-00001", "b.csv.crdownload"])
def test_a_file_that_may_be_data_is_not_passed_over(folder, other):
    with pytest.raises(FormatError, match="may be data"):
        texts(folder("a.jsonl", other))
    assert texts(folder() / "*.jsonl") == ["a.jsonl"]


def test_a_workbook_beside_tables_is_not_joined_to_them(folder):
    assert texts(folder("top-10-of-2020.jsonl")) == ["top-10-of-2020.jsonl"]
    with pytest.raises(FormatError, match=r"different kinds, such as codebook\.xlsx"):
        texts(folder("codebook.xlsx"))


def test_a_glob_may_take_a_few_files_of_many_and_other_splits_do_not_matter(folder):
    path = folder("train-00000-of-00009.jsonl", "test.jsonl", "test.parquet", "test.zip")
    assert len(texts(path / "*", split="train")) == 1


@pytest.mark.parametrize("name", ["b.parquet", "b.jsonl.gz"])
def test_a_file_without_its_header_is_refused(folder, name):
    (folder("a.parquet") / name).touch()
    with pytest.raises(FormatError, match=f"{name} has no bytes"):
        texts(folder())


def names(path, **options):
    return [file.path.name for file in find_data(path, **options)]


CARD = """---
configs:
- config_name: clean
  %s
  data_files:
  - {split: train, path: data/a-*}
  - {split: test, path: [data/b.jsonl]}
- {config_name: raw, data_dir: raw}
- {config_name: absent, data_files: "absent/*"}
---
"""


def test_a_readme_gives_the_configurations_and_their_splits(folder):
    path = folder("data/a-1.jsonl", "data/b.jsonl", "raw/train.jsonl", "raw/x/test.jsonl", "extra.jsonl")
    (path / "README.md").write_text(CARD % "default: true")
    assert names(path, split="train") == names(path / "data", split="train") == ["a-1.jsonl"]
    assert names(path, split="test", config="raw") == names(path / "raw", split="test") == ["test.jsonl"]
    assert names(path, split="train", config="all") == ["a-1.jsonl", "train.jsonl"]
    with pytest.raises(InvalidValueError, match="splits test, train"):
        names(path / "data")
    with pytest.raises(MissingFileError, match="no configuration 'absent', only clean, raw"):
        names(path, config="absent")
    (path / "README.md").write_text(CARD % "")
    with pytest.raises(InvalidValueError, match="configurations clean, raw"):
        names(path, split="train")
    (path / "README.md").write_text(CARD % "default: [")
    with pytest.raises(FormatError, match=r"README\.md"):
        names(path)


def test_a_manifest_is_not_second_guessed(folder):
    files = [f"shards/{shard}/test.jsonl" for shard in "zab"]
    tables = [{"files": files[:2], "split": "train"}, {"files": files[2:], "split": "test", "rows": 0}]
    manifest = {"tables": tables, "shards": list("zab"), "files": {name: {} for name in files}}
    path = folder(*files)
    (path / ".flakemill.json").write_text(json.dumps(manifest))
    assert texts(path) == texts(path / "shards/*/*", split="train") == files[:2]
    assert texts(path, split="all") == files
    with pytest.raises(FormatError, match=r"more\.jsonl, which its manifest does not list"):
        texts(folder("more.jsonl"))
    (path / files[0]).unlink()
    with pytest.raises(MissingFileError, match="which its manifest lists"):
        texts(path)


def test_a_pin_takes_all_of_a_table_or_none(folder):
    paths = ["a.jsonl", "lake/_delta_log/0.json", "lake/lang=en/a.parquet", "lake/lang=fr/a.parquet"]
    for chosen in paths, paths[:1], paths[1:]:
        require_whole_tables(paths, chosen, "the bucket")
    for chosen in paths[2:], paths[:3]:
        with pytest.raises(FormatError, match=r"lake/ in the bucket .*Delta.*with its log"):
            require_whole_tables(paths, chosen, "the bucket")
    root = folder(*paths)
    require_outside_tables(f"{root}/lake", glob.glob)
    with pytest.raises(FormatError, match=r"lake is a table"):
        require_outside_tables(f"{root}/lake/lang=en", glob.glob)

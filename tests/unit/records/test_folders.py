"""Folders as other tools write them give the right records, or a message that names the cause."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakemill import read_records, write_records
from flakemill.errors import FormatError, MissingFileError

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
    with pytest.warns(UserWarning, match="holds the splits .*test, train"):
        assert texts(path) == texts(path, split="all")
    with pytest.raises(MissingFileError, match=r"no split 'tarin'\. Its splits are .*train"):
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
    with pytest.raises(MissingFileError, match="splits are test"):
        texts(path / "test", split="train")
    with pytest.warns(UserWarning, match=r"left out 2 file.*contest"):
        assert texts(path, split="test") == ["test/a.txt"]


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
    for name in "_SUCCESS", "_common_metadata", "_started_12", "_committed_12", ".part-0.crc":
        (path / name).write_text("{}")
    assert list(read_records(path)) == list(read_records(path / "*/*/*/*.parquet")) == rows


def test_a_files_own_column_wins_over_its_folder(tmp_path):
    write_records(tmp_path / "lang=en/a.jsonl", [{"lang": "en-GB"}, {"text": "a"}])
    assert list(read_records(tmp_path)) == [{"lang": "en-GB"}, {"text": "a", "lang": "en"}]


def test_an_unfinished_job_is_left_out_and_named(folder):
    with pytest.warns(UserWarning, match="_temporary"):
        assert texts(folder("a.parquet", "_temporary/0/a.parquet")) == ["a.parquet"]


def commit(table, version, *actions):
    (table / "_delta_log").mkdir(exist_ok=True)
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_a_delta_table_gives_its_latest_version(folder):
    table = folder("old.parquet", "new one.parquet", "kept.parquet", "never-committed.parquet")
    commit(table, 0, {"add": {"path": "old.parquet"}}, {"add": {"path": "kept.parquet"}})
    commit(table, 1, {"add": {"path": "new%20one.parquet"}}, {"remove": {"path": "old.parquet"}})
    assert texts(table) == texts(table / "*.parquet") == ["kept.parquet", "new one.parquet"]

    (table / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(FormatError, match="lacks version 0"):
        texts(table)
    checkpoint = pa.table({"add": [{"path": "old.parquet"}, {"path": "kept.parquet"}]})
    pq.write_table(checkpoint, table / f"_delta_log/{0:020}.checkpoint.parquet")
    assert texts(table) == ["kept.parquet", "new one.parquet"]

    (table / "new one.parquet").unlink()
    with pytest.warns(UserWarning, match="lacks 1 of the 2 files"):
        texts(table)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"add": {"path": "a.parquet", "deletionVector": {"cardinality": 1}}}, "deletion vectors"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "column mapping"),
        ({"add": "a.parquet"}, "damaged"),
    ],
)
def test_a_delta_table_that_would_be_misread_is_refused(folder, action, message):
    commit(table := folder("a.parquet"), 0, action)
    with pytest.raises(FormatError, match=message):
        texts(table)


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
    ],
)
def test_other_logs_are_named(folder, log, kind):
    with pytest.warns(UserWarning, match=kind):
        assert texts(folder("data/a.parquet", log)) == ["data/a.parquet"]


def test_save_to_disk_lists_its_files(folder):
    current = "data-00000-of-00001.arrow"
    path = folder(current, "data-00001-of-00002.arrow", "cache-0123456789abcdef.arrow", "dataset_info.json")
    (path / "state.json").write_text(json.dumps({"_data_files": [{"filename": current}]}))
    assert texts(path) == [current]


def test_pages_are_text_when_asked_for_and_named_when_not(folder):
    path = folder("a.md", "b.md", "c.rst", "README.md", "robots.txt")
    assert texts(path, format="text") == ["a.md", "b.md", "c.rst", "robots.txt"]
    with pytest.warns(UserWarning, match=r"a\.md, b\.md.*format="):
        assert texts(path) == ["robots.txt"]
    with pytest.warns(UserWarning, match=r"tool\.py"):
        texts(folder("tool.py"), format="text")


def test_a_doubtful_name_is_reported_beside_data_of_its_kind(folder):
    assert texts(folder("a.jsonl", "notice.txt", "config.json")) == ["a.jsonl"]
    with pytest.warns(UserWarning, match=r"left out notice\.txt, as"):
        assert texts(folder("license-plates.txt") / "*.txt") == ["license-plates.txt"]


def test_a_file_beside_its_compressed_copy_is_reported(folder):
    with pytest.warns(UserWarning, match=r"both a\.jsonl and a\.jsonl\.gz"):
        texts(folder("a.jsonl", "a.jsonl.gz"))


@pytest.mark.parametrize(
    ("train", "test"), [("trainset.txt", "testset.txt"), ("reviewsTrain.txt", "reviewsTestData.txt")]
)
def test_a_split_is_found_in_a_compound_name(folder, train, test):
    assert texts(folder(train, test), split="train") == [train]


def test_splits_of_which_none_is_usual_are_not_taken_for_training(folder):
    path = folder(*(f"{name}/data-00000-of-00001.arrow" for name in ("fit", "holdout")))
    with pytest.warns(UserWarning, match="splits fit, holdout"):
        texts(path)
    with pytest.raises(MissingFileError, match="splits are fit, holdout"):
        texts(path, split="train")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.jsonl", "train.parquet"], "both train.jsonl and train.parquet"),
        (["a.parquet", "metadata.json"], "metadata.json as one record"),
        (["a-00000-of-00003.parquet", "a-00002-of-00003.parquet"], "only 2 of the 3 files"),
        (["a-00000-of-00001.jsonl", "a-00000-of-00002.jsonl", "a-00001-of-00002.jsonl"], "several sets"),
        (["de/train.jsonl", "en/train.jsonl"], "configurations de, en"),
    ],
)
def test_files_that_are_not_one_whole_dataset_are_reported(folder, names, message):
    path = folder(*names)
    (path / "README.md").write_text("---\nconfigs:\n- config_name: de\n- config_name: 'en'\n---\n")
    with pytest.warns(UserWarning, match=message):
        assert texts(path) == names
    assert texts([path / name for name in names]) == names


def test_a_few_files_of_many_and_the_files_of_other_splits_raise_no_doubt(folder):
    path = folder("train-00000-of-00009.jsonl", "train-00001-of-00009.jsonl", "test.jsonl", "test.parquet")
    assert len(texts(path, split="train")) == 2


def test_a_parquet_file_of_no_bytes_is_reported(folder):
    (folder("a.parquet") / "b.parquet").touch()
    with pytest.warns(UserWarning, match=r"b\.parquet has no bytes"):
        assert texts(folder()) == ["a.parquet"]

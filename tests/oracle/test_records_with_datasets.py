"""Records to and from the `datasets` library."""

import datasets
import pandas as pd
import pyarrow.parquet as pq
import pytest

from flakemill import FlakemillError, dedup, keep, mix, read_records, split, write_records

ROWS = [{"text": f"é {n % 7}", "label": n % 3, "ids": [n]} for n in range(21)]


def test_a_dataset_is_an_iterable_of_records():
    data = datasets.Dataset.from_list(ROWS)
    for source in data, data.to_iterable_dataset():
        assert list(keep(source, lambda row: row["label"], "zero")) == [row for row in ROWS if row["label"]]
        assert list(dedup(source, "text", against=data.select([0]))) == ROWS[1:7]
        halves = {"a": 0.5, "b": 0.5}
        assert list(split(source, halves, "ids")) == list(split(ROWS, halves, "ids"))
        mixed = mix([source, range(42)], [1, 1], on_exhausted="repeat")
        assert [row for row in mixed if isinstance(row, dict)] == ROWS * 2
    with pytest.raises(FlakemillError, match="choose a split"):
        dedup(datasets.DatasetDict(train=data), "text")


def test_each_reads_the_others_files(tmp_path):
    data = datasets.Dataset.from_list(ROWS)
    datasets.DatasetDict(train=data).save_to_disk(tmp_path / "saved", num_shards={"train": 2})
    data.to_json(tmp_path / "theirs.json")
    assert list(read_records(tmp_path / "saved")) == list(read_records(tmp_path / "theirs.json")) == ROWS
    write_records(tmp_path / "ours.parquet", data)
    ours = datasets.Dataset.from_parquet(str(tmp_path / "ours.parquet"), cache_dir=str(tmp_path / "cache"))
    assert ours.to_list() == ROWS


def test_a_saved_folder_gives_each_split_and_no_cache(tmp_path):
    data = datasets.Dataset.from_list(ROWS)
    parts = {"train": data.select(range(9)), "test": data.select([9]), "extra": data.select([10, 11])}
    datasets.DatasetDict(parts).save_to_disk(tmp_path, num_shards={"train": 3})
    datasets.DatasetDict(parts).save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path).map(lambda row: {"label": 7})
    assert list(tmp_path.glob("train/cache-*"))
    for name, part in parts.items():
        assert list(read_records(tmp_path, split=name)) == part.to_list()


def test_an_index_that_pandas_keeps_in_its_metadata_is_a_field(tmp_path):
    rows = [{"text": text, "id": 10 + 2 * place} for place, text in enumerate("abcde")]
    frame = pd.DataFrame({"text": list("abcde")}, pd.RangeIndex(10, 20, 2, name="id"))
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=2)
    assert list(read_records(path)) == rows
    assert list(read_records(path, shard=(1, 2))) == rows[1::2]
    write_records(tmp_path / "b.parquet", keep(read_records(path), lambda row: row["id"] > 10, "first"))
    assert pd.read_parquet(tmp_path / "b.parquet").to_dict("records") == rows[1:]
    pq.write_table(pq.read_table(path).slice(3), path)
    assert list(read_records(path)) == [{"text": "d"}, {"text": "e"}]

"""The two ways in which a try takes the first records."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakemill import _sampling, read_records
from flakemill.builder.first_records import copy_first

ROWS = [{"text": f"line\nof {n}"} for n in range(10)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def limit_to(monkeypatch, limit, folder):
    for name, value in _sampling.variables(limit, [folder]).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("limit", [1, 10, 13, 99, 0])
def test_a_call_gives_the_first_records_over_all_its_files(tmp_path, monkeypatch, limit):
    for folder in "source", "other":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.jsonl").write_text(LINES)
        pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / folder / "b.parquet")
    limit_to(monkeypatch, limit, tmp_path / "source")
    records = read_records([tmp_path / "source/a.jsonl", tmp_path / "source/b.parquet"])
    assert list(records) == (ROWS * 2)[: limit or None]
    assert records.counts["in"] == min(limit or 20, 20)
    assert list(read_records(tmp_path / "other/a.jsonl")) == ROWS


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_bad_record_beyond_the_limit_is_not_met(tmp_path, monkeypatch, on_error):
    (tmp_path / "a.jsonl").write_text(LINES + "{broken\n" + LINES)
    limit_to(monkeypatch, 10, tmp_path)
    records = read_records(tmp_path / "a.jsonl", on_error=on_error)
    assert list(records) == ROWS
    assert records.counts["in"] == 10


def test_files_are_cut_between_records_or_left_whole(tmp_path):
    table = "text\n" + "".join(f'"{row["text"]}"\n' for row in ROWS)
    cut = {"a.jsonl": LINES.encode(), "in/b.json.gz": gzip.compress(LINES.encode()), "c.csv": table.encode()}
    whole = {
        "array.json": json.dumps(ROWS, indent=1).encode(),
        "wide.jsonl": LINES.encode("utf-16"),
        "README.txt": b"a\n" * 10,
        "short.jsonl": b'{"a": 1}',
        "damaged.parquet": b"PAR1",
    }
    (tmp_path / "in").mkdir()
    for name, content in (cut | whole).items():
        (tmp_path / name).write_bytes(content)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "d.parquet", row_group_size=2)
    copy_first({name: tmp_path / name for name in [*cut, *whole, "d.parquet"]}, tmp_path / "short", 3)
    for name in *cut, "d.parquet":
        assert list(read_records(tmp_path / "short" / name)) == ROWS[:3]
    assert {name: (tmp_path / "short" / name).read_bytes() for name in whole} == whole

"""`write_records` is atomic, and its bytes depend on the records alone."""

import datetime
import json
import random
import time
from collections import UserDict
from http import HTTPStatus

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, read_records, split, write_records

NAMES = ["a.jsonl", "a.jsonl.gz", "a.jsonl.zst", "a.jsonl.xz", "a.jsonl.bz2", "a.parquet"]
ROWS = [{"text": f"é\n{n}", "n": n, "tags": ["a"], "more": {"x": 0.5}} for n in range(300)]
CHARACTERS = [*map(chr, range(0x30)), *"\\a\x7f\x85é\u2028\ud800\uffff🙂"]
TEXT = st.lists(st.sampled_from(CHARACTERS), max_size=8).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | TEXT, st.lists, max_leaves=3
)


@pytest.mark.parametrize("name", NAMES)
def test_round_trip_with_stable_bytes(tmp_path, monkeypatch, name):
    first, second = tmp_path / "new" / name, tmp_path / f"other-{name}"
    assert write_records(first, iter(ROWS)) == len(ROWS)
    monkeypatch.setattr(time, "time", lambda: 1e9)
    write_records(second, read_records(first))
    assert list(read_records(second)) == ROWS
    assert first.read_bytes() == second.read_bytes()
    assert write_records(first, []) == 0
    assert list(read_records(first)) == []


@pytest.mark.parametrize("name", NAMES)
def test_an_interruption_leaves_the_old_file(tmp_path, name):
    def interrupted():
        yield from ROWS
        raise KeyboardInterrupt

    write_records(tmp_path / name, ROWS[:1])
    with pytest.raises(KeyboardInterrupt):
        write_records(tmp_path / name, interrupted())
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert list(read_records(tmp_path / name)) == ROWS[:1]


@settings(max_examples=60)
@example({"all": "".join(CHARACTERS).replace("\ud800", ""), "large": -(10**30)})
@given(st.dictionaries(TEXT, VALUES, max_size=4))
def test_the_bytes_are_the_standard_librarys(tmp_path_factory, record):
    path = tmp_path_factory.getbasetemp() / "bytes.jsonl"
    write_records(path, [record])
    line = json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n"
    assert path.read_bytes() == line.encode(errors="backslashreplace")
    assert repr(list(read_records(path))) == repr([record])


def test_arrays_and_dates_become_json(tmp_path):
    write_records(
        tmp_path / "a.jsonl", [{"ids": np.arange(2), "n": np.int8(1), "on": datetime.date(2024, 1, 2)}]
    )
    assert (tmp_path / "a.jsonl").read_text() == '{"ids":[0,1],"n":1,"on":"2024-01-02"}\n'


def test_parquet_keeps_fields_that_appear_late(tmp_path):
    last = {"a": "x", "b": [1], "c": {"p": 1, "q": 2}, "d": True}
    write_records(tmp_path / "a.parquet", [{"a": None, "b": [], "c": {"p": 1}}] * 600 + [last])
    rows = list(read_records(tmp_path / "a.parquet"))
    assert rows[0] == {"a": None, "b": [], "c": {"p": 1, "q": None}, "d": None}
    assert rows[-1] == last


@pytest.mark.parametrize(
    ("name", "records", "message"),
    [
        ("a.csv", [], "must end in"),
        ("a.jsonl", {"a": 1}, "iterable of records"),
        ("a.jsonl", [("train", {})], "record 1 is tuple.*split"),
        ("a.jsonl", [{1: 2}], "names must be strings"),
        ("a.jsonl", [{}, {"a": {1, 2}}], "record 2.*sorted list"),
        ("a.parquet", [{"a": 1}] * 300 + [{"a": "x"}], "field 'a'"),
        ("a.parquet", [{"a": 2**70}], "field 'a'"),
        ("a.parquet", [{"a": 0.5}, {"a": True}], "field 'a'"),
        ("a.parquet", [{}], "cannot hold"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, records, message):
    with pytest.raises(FlakemillError, match=message):
        write_records(tmp_path / name, records)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_values_whose_classes_have_metaclasses(tmp_path, name):
    write_records(tmp_path / name, [{"status": HTTPStatus.OK, "more": UserDict(a=1)}])
    assert list(read_records(tmp_path / name)) == [{"status": 200, "more": {"a": 1}}]


def noise(count):
    pick = random.Random(0)
    return [{"id": n, "text": pick.randbytes(pick.randrange(100)).hex()} for n in range(count)]


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "jsonl.zst", "parquet"])
def test_one_pass_writes_every_split_in_parts_of_about_the_size(tmp_path, suffix):
    records, fractions = noise(5000), {"train": 0.8, "test": 0.2, "none": 0}
    named = split(iter(records), fractions, "id")
    assert write_records(tmp_path / f"{{split}}/data-{{part}}.{suffix}", named, max_bytes=50_000) == 5000
    for name in fractions:
        files = sorted((tmp_path / name).iterdir())
        assert [file.name for file in files] == [f"data-{n:05d}.{suffix}" for n in range(len(files))]
        assert all(40_000 < file.stat().st_size < 55_000 for file in files[:-1])
        assert files[-1].stat().st_size < 55_000
        assert list(read_records(files)) == [
            it for part, it in split(records, fractions, "id") if part == name
        ]


def test_all_splits_have_one_schema(tmp_path):
    write_records(tmp_path / "{split}.parquet", [("a", {"n": 1, "x": None}), ("b", {"n": 0.5, "x": "late"})])
    assert pq.read_schema(tmp_path / "a.parquet") == pq.read_schema(tmp_path / "b.parquet")
    assert list(read_records(tmp_path / "a.parquet")) == [{"n": 1, "x": None}]


def test_parts_appear_together_and_replace_all_earlier_ones(tmp_path):
    path = tmp_path / "{part}.jsonl"
    write_records(path, noise(3), max_bytes=1)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert len(before) == 3
    with pytest.raises(FlakemillError, match="record 3000"):
        write_records(path, [*noise(2999), {"id": b""}], max_bytes=10_000)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    write_records(path, [{"id": "new"}])
    assert list(read_records(tmp_path)) == [{"id": "new"}]


@pytest.mark.parametrize(
    ("name", "records", "options", "message"),
    [
        ("a.jsonl", [], {"max_bytes": 9}, r"needs \{part\}"),
        ("{part}.jsonl", [], {"max_bytes": 0}, "max_bytes"),
        ("{split}.jsonl", [{}], {}, "pairs, as split yields them, but record 1 is dict"),
        ("{split}.jsonl", [("a", {}), ("b", 1)], {}, "record 2 is int"),
        ("{split}.jsonl", [("a", {}), ("../b", {})], {}, "'../b' cannot be part"),
    ],
)
def test_a_path_with_fields_is_checked(tmp_path, name, records, options, message):
    with pytest.raises(FlakemillError, match=message):
        write_records(tmp_path / name, records, **options)
    assert not list(tmp_path.iterdir())


def test_webdataset_is_written_in_parts(tmp_path):
    records = [{"__key__": f"{n:03d}", "txt": b"x" * 600} for n in range(100)]
    write_records(tmp_path / "{split}-{part}.tar", (("train", it) for it in records), max_bytes=20_000)
    assert [file.stat().st_size for file in sorted(tmp_path.iterdir())] == [19_456] * 8 + [7168]
    assert list(read_records(tmp_path)) == records

"""`diff --key`."""

import json
import pickle
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, write_records
from flakemill.host.inspection.differences import compare

ROWS = [{"id": n, "text": f"row {n}"} for n in range(6)]


@pytest.fixture
def by_key(tmp_path):
    def run(a, b, keys=("id",), limit=9):
        for side, files in ("a", a), ("b", b):
            for name, records in files.items():
                write_records(tmp_path / side / name, records)
        found = compare(tmp_path / "a", tmp_path / "b", keys=keys, limit=limit)
        assert json.loads(json.dumps(found)) == found
        return found["by_key"]

    return run


def changes(found):
    return [(record["change"], *record["key"]) for record in found["records"]]


def test_one_removed_row_is_one_difference_in_any_layout(by_key):
    edited = [
        {"text": "row 5", "id": 5},
        ROWS[4],
        {"id": 3, "text": "new"},
        *ROWS[1:3],
        {"id": 9, "text": ""},
    ]
    found = by_key({"all.jsonl": ROWS}, {"shards/0/a.parquet": edited[:2], "shards/1/a.parquet": edited[2:]})
    assert changes(found) == [("removed", "0"), ("added", "9"), ("changed", "3")]
    changed = found["records"][2]
    assert (changed["a"]["line"], changed["b"]["file"], changed["b"]["number"]) == (
        4,
        "shards/1/a.parquet",
        0,
    )
    assert [(field["a"], field["b"]) for field in changed["fields"] if field["differs"]] == [("row 3", "new")]


def test_a_move_between_splits_is_a_change_and_one_between_shards_is_not(by_key):
    a = {"train-0.jsonl": ROWS[:2], "train-1.jsonl": ROWS[2:4], "test.jsonl": ROWS[4:]}
    b = {"train-0.jsonl": ROWS[:1], "train-1.jsonl": ROWS[1:3], "test.jsonl": ROWS[3:]}
    assert changes(by_key(a, b)) == [("moved", "3")]


def test_types_count_and_nan_is_itself(by_key):
    a = [{"id": 1, "v": 1}, {"id": 2, "v": float("nan")}, {"id": 3}, {"id": "4"}]
    b = [{"id": 1, "v": 1.0}, {"id": 2, "v": float("nan")}, {"id": 3, "v": None}, {"id": 4}]
    found = changes(by_key({"r.jsonl": a}, {"r.jsonl": b}))
    assert found == [("removed", "4"), ("added", "4"), ("changed", "1"), ("changed", "3")]


def test_several_and_nested_keys_and_a_limit(by_key):
    a = [{"meta": {"url": "x"}, "page": n, "text": "old"} for n in range(5)]
    found = by_key(
        {"r.jsonl": a}, {"r.jsonl": [it | {"text": ""} for it in a]}, ["meta.url", "page"], limit=1
    )
    assert (found["changed"], changes(found)) == (5, [("changed", "x", "0")])


PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), max_size=8)


@settings(max_examples=40)
@given(PAIRS, PAIRS)
def test_repeated_keys_are_paired_one_for_one(tmp_path_factory, a, b):
    paths = [tmp_path_factory.getbasetemp() / name for name in ("a.jsonl", "b.jsonl")]
    for path, pairs in zip(paths, (a, b), strict=True):
        write_records(path, [{"id": key, "v": value} for key, value in pairs])
    gone, new = (
        Counter(key for key, _ in (Counter(one) - Counter(other)).elements())
        for one, other in ((a, b), (b, a))
    )
    found = compare(*paths, keys=["id"], limit=9)["by_key"]
    expected = [(gone - new).total(), (new - gone).total(), (gone & new).total()]
    assert [found["removed"], found["added"], found["changed"]] == expected
    assert len(found["records"]) == sum(expected)


def test_pickled_records_and_files_without_the_key(tmp_path):
    for side, rows in ("a", ROWS), ("b", ROWS[1:]):
        write_records(tmp_path / side / "stats.jsonl", [{"rows": len(rows)}])
        (tmp_path / side / "rows.pkl").write_bytes(pickle.dumps(rows))
    found = compare(tmp_path / "a", tmp_path / "b", keys=["id"])
    assert changes(found["by_key"]) == [("removed", "0")]
    assert [len(file["records"]) for file in found["files"]] == [0, 1]


def test_a_missing_key_is_named(by_key):
    with pytest.raises(FlakemillError, match=r"has 'uid'\. Their fields are \['id', 'text'\]"):
        by_key({"r.jsonl": ROWS}, {"r.jsonl": ROWS[1:]}, ["uid"])
    with pytest.raises(FlakemillError, match=r"r\.jsonl, line 7, has no 'id'"):
        by_key({"r.jsonl": ROWS}, {"r.jsonl": [*ROWS, {}]})


def test_a_file_whose_first_record_lacks_the_key_is_not_passed_over(by_key):
    with pytest.raises(FlakemillError, match=r"first record in rows\.jsonl lacks 'id'"):
        by_key({"rows.jsonl": [{"text": "title"}, *ROWS]}, {"rows.jsonl": ROWS})

"""The phases of `checks`, in this process."""

import json
import random
from collections import Counter
from itertools import count

import pytest

from flakemill import write_records
from flakemill.corpus import exchange
from flakemill.corpus.__main__ import run
from flakemill.errors import BuildError
from flakemill.formats.tables import Table
from flakemill.results.manifest import FileEntry, Manifest


@pytest.fixture
def check(tmp_path):
    """Each of `shards` has its records by file name. Returns the findings, or the error."""
    serial = count()

    def phase(call, outputs=("out",), **attributes):
        folders = {name: str(tmp_path / f"output-{next(serial)}") for name in outputs}
        run({"call": f"checks.{call}", "option": "checks", "outputs": folders, **attributes})
        return list(folders.values())

    def check(
        shards=(), filled=(), min_rows=None, max_dropped=None, result=None, is_operation=False, **compared
    ):
        given = []
        for number, files in enumerate(shards):
            folder = tmp_path / f"shard-{next(serial)}"
            for name, records in files.items():
                write_records(folder / name, records)
            given.append({"id": "", "place": f"{number}/", "variables": {}, "source": {"folder": folder}})
        comparisons = []
        for name, field in compared.items():
            sending = {"outputs": ("part0", "part1"), "edges": [0, 1, 2], "units": 2, "field": field}
            sent = [phase("send_keys", shards=[shard], **sending) for shard in given]
            found = [phase("find_clashes", parts=parts, check=name)[0] for parts in zip(*sent, strict=True)]
            comparisons.append({"check": name, "field": field, "findings": found})
        scans = [phase("scan", shard=shard, filled=filled)[0] for shard in given]
        limits = {"minRows": min_rows, "maxDropped": max_dropped, "result": result, "commands": []}
        limits["isOperation"] = is_operation
        try:
            (out,) = phase(
                "judge", scans=scans, filled=filled, comparisons=comparisons, dataset="d", **limits
            )
        except BuildError as error:
            return str(error)
        return dict(json.loads((tmp_path / out / "passed.json").read_text()))

    return check


def test_clashes_are_counted_across_shards_and_batches(check, monkeypatch):
    monkeypatch.setattr(exchange, "BATCH_BYTES", 300)
    chance = random.Random(0)
    shards = [
        {f"{split}.jsonl": [{"k": chance.randrange(150)} for _ in range(60)]}
        for split in ("train", "train", "test")
    ]
    first, second, test = ([it["k"] for it in next(iter(shard.values()))] for shard in shards)
    said = check(shards, unique="k", disjoint="k")
    assert f"unique: {180 - len(Counter(first + second + test))} of 180 records" in said
    assert f"disjoint: {sum(key in first + second for key in test)} of 180 records" in said
    assert said.count(" is also in ") == 10


def test_a_clash_names_both_records_whatever_their_formats(check):
    shards = [{"train.parquet": [{"k": 1}, {"k": None}, {"k": 7}]}, {"test.jsonl": [{}, {"k": "7"}]}]
    assert "1/test.jsonl, line 2: '7' is also in 0/train.parquet, row 3" in check(shards, disjoint="k")


def test_repeats_inside_a_split_leave_it_disjoint(check):
    shards = [{"train.jsonl": [{"k": 1}, {"k": 1}], "test.jsonl": [{"k": 2}]}]
    assert check(shards, disjoint="k", filled=["k"], min_rows=3).keys() == {"disjoint", "filled", "minRows"}
    assert "3 rows, which is fewer than 4" in check(shards, min_rows=4)


def test_a_check_with_nothing_to_compare_fails(check):
    shards = [{"train.jsonl": [{"k": 1}]}]
    assert "No record has a value in 'key'" in check(shards, unique="key")
    assert "only one split" in check(shards, disjoint="k")


def test_what_counts_as_empty(check):
    values = [0, False, "a", [0], None, "", " \n", [], {}]
    said = check([{"a.jsonl": [*({"k": value} for value in values), {"other": 1}]}], filled=["k"])
    assert "6 of 10 records have an empty or missing 'k'" in said
    assert "0/a.jsonl, line 5: {'k': None}" in said
    assert "1 of 2" in check([{"a.parquet": [{"k": 0.0}, {"k": float("nan")}]}], filled=["k"])


def test_records_that_a_script_loses_count_as_dropped(check, tmp_path):
    cleaning = [
        {"operation": "read_records", "in": 10, "out": 10, "dropped": {}},
        {"operation": "keep", "in": 10, "out": 9, "dropped": {"short": 1}},
    ]
    files = {"a.jsonl": FileEntry(1, "", rows=7), "stats.json": FileEntry(1, "")}
    made = {"files": files, "tables": [Table(tuple(files))], "counts": {"rows": 7}}
    Manifest(**made, cleaning=cleaning, rows_to_write=9).write(tmp_path)
    assert "It has 7 rows" in check(min_rows=7, result=tmp_path)["minRows"]
    assert "3 of 10 records" in check(max_dropped="0.300000", result=tmp_path)["maxDropped"]
    assert "2 read and not written, 1 short" in check(max_dropped="0.299999", result=tmp_path)
    Manifest(**made).write(tmp_path)
    assert "counted no records" in check(max_dropped="1", result=tmp_path)
    assert "0 of 7 records" in check(max_dropped="0", result=tmp_path, is_operation=True)["maxDropped"]

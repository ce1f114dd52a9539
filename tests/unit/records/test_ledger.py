"""The counts and the ledger of a step, and of its shards together."""

import json
import os
import random
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from flakemill import dedup, keep, read_records, split, write_records
from flakemill.builder import accounts
from flakemill.errors import FormatError
from flakemill.formats.origins import Origin
from flakemill.records import script_records
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.accounts.ledger import NAME, Drop, read_ledger
from flakemill.records.accounts.passes import collect, merge
from flakemill.records.stream import Stream, each_record
from flakemill.results.manifest import Manifest


def rows(values):
    return [{"v": value} for value in values]


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A folder that counts as a store path."""
    monkeypatch.setenv("NIX_STORE", str(tmp_path.resolve() / "store"))
    write_records(tmp_path / "store/a.jsonl", rows([0, 1, 2, 1]))
    write_records(tmp_path / "store/b.parquet", rows([3, 2, 0, 9]))
    return tmp_path / "store"


@pytest.fixture
def step(tmp_path, monkeypatch, source):
    def step(name, script, is_shard=False):
        with monkeypatch.context() as patch:
            patch.setenv("FLAKEMILL_COUNTS", str(tmp_path / f"{name}.journals"))
            script()
        roots = {"dataset": str(source), "work": str(tmp_path)}
        return accounts.of_step(tmp_path / f"{name}.journals", tmp_path / name, roots, [], is_shard=is_shard)

    return step


def sizes(manifest):
    return [(entry["operation"], entry["in"], entry["out"]) for entry in manifest["cleaning"]]


def test_every_drop_has_its_origin_and_what_decided(tmp_path, source, step):
    with (source / "a.jsonl").open("a") as file:
        file.write("\nbroken\n")
    kept = lambda: keep(read_records(source, on_error="skip"), lambda r: r["v"], "zero")  # noqa: E731
    manifest = step("out", lambda: list(dedup(kept(), "v", against=[{"v": 9, "id": "q7"}])))
    a, b = (lambda n, name=name: Origin(f"dataset/{name}", n) for name in ("a.jsonl", "b.parquet"))
    assert list(read_ledger(tmp_path / "out")) == [
        Drop("dedup", "duplicate", a(4), None, a(2), None),
        Drop("dedup", "duplicate", b(2), None, a(3), None),
        Drop("dedup", "excluded", b(4), None, Origin(None, 1, "q7"), None),
        Drop("keep", "zero", a(1), None, None, None),
        Drop("keep", "zero", b(3), None, None, None),
        Drop("read_records", "bad JSON", a(6), None, None, None),
    ]
    assert manifest["ledger"][NAME].rows == 6
    assert [drop.origin for drop in read_ledger(tmp_path / "out", "zero")] == [a(1), b(3)]


def test_a_generator_that_makes_records_leaves_their_ids(tmp_path, source, step):
    def script():
        made = ({"id": f"r{n}", "v": r["v"]} for n, r in enumerate(read_records(source / "a.jsonl")))
        list(dedup(made, "v"))
        list(keep((r for r in read_records(source) if r["v"] > 2), lambda r: r["v"] < 9, "large"))
        list(keep([{"id": "secret " * 50}], lambda r: False, "other"))

    step("out", script)
    assert [(drop.origin, drop.other) for drop in read_ledger(tmp_path / "out")] == [
        (Origin(None, 4, "r3"), Origin(None, 2, "r1")),
        (Origin("dataset/b.parquet", 4), None),
        (Origin(None, 1), None),
    ]


def test_a_temporary_file_goes_by_its_ids_and_a_source_by_its_options(tmp_path, source, step):
    write_records(tmp_path / "tmp8f3.jsonl", [{"id": 7}])
    (source / "c.csv").write_text("x\n")
    files = [(tmp_path / "tmp8f3.jsonl", {}), (source / "c.csv", {"columns": ["v"]})]
    step("out", lambda: [list(keep(read_records(it, **how), lambda r: False, "no")) for it, how in files])
    assert [drop.origin for drop in read_ledger(tmp_path / "out")] == [
        Origin(None, 1, "7"),
        Origin("dataset/c.csv", 1, None, json.dumps({"columns": ["v"]})),
    ]


def test_what_is_read_twice_counts_once(tmp_path, source, step):
    def script():
        next(read_records(source))
        for part in "a", "b":
            named = split(dedup(read_records(source), "v"), {"a": 0.5, "b": 0.5}, "v")
            write_records(tmp_path / f"{part}.jsonl", (record for name, record in named if name == part))

    manifest = step("out", script)
    assert sizes(manifest) == [
        ("read_records", 8, 8),
        ("dedup", 8, 5),
        ("split", 5, 5),
        ("write_records", 5, 5),
    ]
    assert len(list(read_ledger(tmp_path / "out"))) == 3


def test_passes_that_drop_other_records_add_up(source, step):
    def script():
        for value in 0, 1:
            list(keep(read_records(source), lambda r, value=value: r["v"] == value, "other"))

    assert sizes(step("out", script)) == [("read_records", 8, 8), ("keep", 16, 4)]


@pytest.mark.parametrize("way", ["by position", "by hash"])
def test_shards_add_up_to_the_whole(tmp_path, source, step, way):
    def script(shard, shards):
        records = keep(
            read_records(source, shard=(shard, shards) if way == "by position" else None),
            lambda r: r["v"],
            "zero",
        )
        mine = (r for r in records if way == "by position" or r["v"] % shards == shard)
        list(keep(mine, lambda r: r["v"] != 2, "two"))
        list(keep(rows([shard, shard]) if shards > 1 else rows([0, 0, 1, 1, 2, 2]), lambda r: r["v"], "own"))

    manifests = {str(n): step(str(n), lambda n=n: script(n, 3), is_shard=True) for n in range(3)}
    manifests = {
        name: Manifest(files={}, passes=json.loads(json.dumps(it["passes"])))
        for name, it in manifests.items()
    }
    gathered = accounts.of_shards(
        {name: str(tmp_path / name) for name in manifests}, manifests, tmp_path / "all"
    )
    assert gathered["cleaning"] == step("whole", lambda: script(0, 1))["cleaning"]
    drops = list(read_ledger(tmp_path / "all"))
    assert {drop.shard for drop in drops} <= set(manifests)
    assert sorted(drop[:3] for drop in drops) == sorted(drop[:3] for drop in read_ledger(tmp_path / "whole"))


def test_the_bytes_are_few_and_do_not_depend_on_the_order_of_the_work(tmp_path, source, step):
    pick = random.Random(0)
    for name in "cd":
        write_records(source / f"{name}.jsonl", ({"v": pick.randrange(6000)} for _ in range(10_000)))

    def script(names):
        for name in names:
            list(dedup(keep(read_records(source / f"{name}.jsonl"), lambda r: r["v"] % 3, "third"), "v"))

    first, second = (step(names, lambda names=names: script(names))["ledger"][NAME] for names in ("cd", "dc"))
    assert first == second
    assert first.size < 3 * first.rows


def test_values_and_other_counts_are_kept(tmp_path, step):
    def decide(verdicts, row, value):
        verdicts.drop(row, "bad", value)
        verdicts.count(row, "redacted", "email", 2)

    def script():
        list(Stream(lambda: each_record([0.31, 49, "fr"], decide), OperationCounts("filter")))

    entry = {"operation": "filter", "in": 3, "out": 0, "dropped": {"bad": 3}, "redacted": {"email": 6}}
    assert step("out", script)["cleaning"] == [entry]
    assert repr([drop.value for drop in read_ledger(tmp_path / "out")]) == "[0.31, 49, 'fr']"


def test_only_what_was_reached_is_entered(tmp_path, source, step):
    assert "ledger" not in step("none", lambda: list(read_records(source)))
    assert list(read_ledger(tmp_path / "none")) == []
    step("out", lambda: list(islice(keep(read_records(source), lambda r: r["v"], "zero"), 2)))
    assert len(list(read_ledger(tmp_path / "out"))) == 1


def test_a_damaged_ledger_is_refused(tmp_path):
    write_records(tmp_path / "a.parquet", rows([1]))
    for content, message in ((tmp_path / "a.parquet").read_bytes(), "not a ledger"), (b"PAR1", "damaged"):
        (tmp_path / NAME).write_bytes(content)
        with pytest.raises(FormatError, match=message):
            list(read_ledger(tmp_path))


STEP = """
import os, signal, sys
for name in "numpy", "pyarrow", "zstandard", "chardet":
    sys.modules[name] = None
from flakemill import keep, read_records, split, write_records

write_records("a.jsonl", ({"n": n} for n in range(10)))
open("a.jsonl", "a").write("broken")
odd = keep(read_records("a.jsonl", on_error="skip"), lambda row: row["n"] % 2, "even")
next(odd)
for _ in range(2):
    if not os.fork():
        next(keep(range(4), lambda n: n > 2, "small"))
        os.kill(os.getpid(), signal.SIGKILL)
    os.wait()
list(split(odd, {"all": 1}, "n"))
"""


def test_every_process_of_a_step_leaves_its_counts_and_needs_no_library(tmp_path):
    environment = {
        **os.environ,
        "FLAKEMILL_COUNTS": str(tmp_path / "counts"),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", STEP], cwd=tmp_path, env=environment, check=True)
    manifest = accounts.of_step(
        tmp_path / "counts", tmp_path / "out", {"work": str(tmp_path)}, [Path("a.jsonl")], is_shard=False
    )
    assert manifest["cleaning"] == [
        {"operation": "read_records", "in": 11, "out": 10, "dropped": {"bad JSON": 1}},
        {"operation": "keep", "in": 10, "out": 5, "dropped": {"even": 5}},
        {"operation": "keep", "in": 8, "out": 2, "dropped": {"small": 6}},
        {"operation": "split", "in": 4, "out": 4, "dropped": {}, "parts": {"all": 4}},
        {"operation": "write_records", "in": 10, "out": 10, "dropped": {}},
    ]
    assert [drop.origin[:2] for drop in read_ledger(tmp_path / "out", "even")] == [
        ("work/a.jsonl", n) for n in (1, 3, 5, 7, 9)
    ]
    assert len(list(read_ledger(tmp_path / "out", "small"))) == 6


def test_counters_outgrow_their_first_pages(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAKEMILL_COUNTS", str(tmp_path))
    counts = OperationCounts("mix")
    for n in range(4200):
        counts.add("parts", str(n), n)
    assert merge(collect(tmp_path)) == [counts.summary()]


def test_a_ledger_of_version_1_opens(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "fixtures/ledger-v1.parquet", tmp_path / NAME)
    assert list(read_ledger(tmp_path)) == [
        Drop(
            "dedup", "duplicate", Origin("dataset/a.csv", 4, None, "{}"), None, Origin(None, 2, "r1"), "00001"
        ),
        Drop("keep_quality", "words", Origin(None, 7, "r6"), 0.25, None, "00001"),
    ]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_that_was_overwritten_is_not_named(tmp_path, monkeypatch, in_place):
    path = tmp_path / "a.jsonl"
    write_records(path, [{"id": "spam"}, {"id": "ham"}])
    monkeypatch.setenv("FLAKEMILL_COUNTS", str(tmp_path / "counts"))
    kept = list(keep(read_records(path), lambda r: r["id"] != "spam", "spam"))
    path.write_text(json.dumps(kept[0])) if in_place else write_records(path, kept)
    accounts.of_step(
        tmp_path / "counts", tmp_path / "out", {"work": str(tmp_path)}, [Path("a.jsonl")], is_shard=False
    )
    assert [drop.origin for drop in read_ledger(tmp_path / "out")] == [Origin(None, 1, "spam")]


def test_the_rows_to_write_leave_out_drops_and_what_is_only_compared_with(source, step):
    def script():
        records = dedup(read_records(source / "a.jsonl"), "v", against=read_records(source / "b.parquet"))
        assert list(records) == rows([1])

    manifest = step("out", script)
    assert manifest["rows_to_write"] == 1
    read, unique = manifest["cleaning"]
    assert read["out"] == unique["in"]


def test_a_script_that_holds_few_records_does_not_keep_the_others_alive(source, step):
    write_records(source / "many.jsonl", ({"v": n, "text": "x" * 300} for n in range(20_000)))

    def script():
        held = [record for record in read_records(source / "many.jsonl") if record["v"] % 5000 == 0]
        assert len(script_records._handed_out.origins) < 5000
        list(keep(reversed(held), lambda r: False, "all"))

    step("out", script)
    assert [drop.origin.position for drop in read_ledger(source.parent / "out")] == [1, 5001, 10_001, 15_001]

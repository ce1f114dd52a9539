"""Shards that all read one input: their counts, their ledger and their schema, gathered."""

import json

import pyarrow.parquet as pq

from flakemill import read_records
from flakemill.records.accounts.ledger import read_ledger
from support.project import manifest_of

SCRIPT = """
import os
from flakemill import dedup, read_records, write_records

shard = int(os.environ["shard"])
mine = (r for r in read_records("inputs/clean") if r["n"] % 2 == shard)
write_records("unique.parquet", dedup(mine, "text", against=read_records("held-out.txt")))
"""


def test_shards_that_each_take_one_bucket(project, nonce):
    project.write("unique/unique.py", SCRIPT)
    project.write("unique/held-out.txt", "which every shard reads\n")
    for name, numbers in ("a", range(20)), ("b", range(10, 30)):
        records = [{"text": f"{nonce} {n}", "n": n, "note": "odd" if n % 2 else None} for n in numbers]
        project.write(f"raw/{name}.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    project.declare(
        """
        datasets.clean.src = ./raw;
        datasets.clean.prepare = {
          shards = "files";
          commands = "cat $dataset/*.jsonl > clean.jsonl";
          drop = [ "clean.jsonl" ];
        };
        datasets.unique.prepare = {
          copyDatasets = [ "clean" ];
          shards = 2;
          directoryPath = ./unique;
          commands = "python unique.py";
          drop = [ "unique.parquet" ];
        };
        """
    )
    result = project.build("unique")
    assert sorted(record["n"] for record in read_records(result / "*/*/unique.*")) == list(range(30))
    assert [str(pq.read_schema(it).field("note").type) for it in result.glob("shards/*/unique.*")] == [
        "string"
    ] * 2
    assert manifest_of(result)["cleaning"] == [
        {"operation": "read_records", "in": 40, "out": 40, "dropped": {}},
        {"operation": "dedup", "in": 40, "out": 30, "dropped": {"duplicate": 10}},
        {"operation": "write_records", "in": 30, "out": 30, "dropped": {}},
    ]
    drops = list(read_ledger(result))
    assert sorted(drop.origin.position for drop in drops) == list(range(1, 11))
    for drop in drops:
        assert drop.origin.file.startswith("inputs/clean/shards/b_jsonl-")
        assert drop.other.position == drop.origin.position + 10

"""Records that stay in Arrow end as those that go through a script, whenever that passes them on."""

import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import dedup, keep, read_records, write_records
from flakemill.builder import accounts
from flakemill.records.accounts.ledger import NAME

SCHEMA = pa.schema({"text": pa.string(), "n": pa.int8(), "tags": pa.list_(pa.string())})
RECORD = st.fixed_dictionaries(
    {
        "text": st.none() | st.text("aé", max_size=2),
        "n": st.none() | st.integers(0, 3),
        "tags": st.lists(st.text("x", max_size=1), max_size=2),
    }
)


def read_ahead(records):
    yield from list(records)


@settings(max_examples=25)
@given(
    st.lists(st.lists(RECORD, max_size=12), min_size=1, max_size=3),
    st.sampled_from(SCHEMA.names),
    st.lists(RECORD, max_size=2),
    st.sampled_from([None, (1, 2)]),
)
def test_both_ways_give_the_same_file_counts_and_ledger(tmp_path_factory, files, key, against, shard):
    folder = tmp_path_factory.mktemp("batches").resolve()
    paths = [folder / f"{number}.parquet" for number in range(len(files))]
    for path, records in zip(paths, files, strict=True):
        pq.write_table(pa.Table.from_pylist(records, SCHEMA), path, row_group_size=5)

    def step(out, through):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NIX_STORE", str(folder))
            patch.setenv("FLAKEMILL_COUNTS", str(out / "journals"))
            records = keep(read_records(paths, shard=shard), pc.field("n") > 0, "zero")
            records = keep(dedup(through(records), key, against=against), pc.field("text") != "a", "a")
            write_records(out / "kept.parquet", records)
        manifest = accounts.of_step(out / "journals", out, {"dataset": str(folder)}, [], is_shard=True)
        return manifest, {file.name: file.read_bytes() for file in (out / "kept.parquet", *out.glob(NAME))}

    whole, ahead = step(folder / "whole", lambda records: records), step(folder / "ahead", read_ahead)
    assert whole[0] == ahead[0]
    if pq.read_metadata(folder / "whole/kept.parquet").num_rows:  # with no rows, a generator has no types
        assert whole[1] == ahead[1]


SHARD = """
import os, sys
from pathlib import Path
from flakemill import dedup, keep, read_records, write_records
from flakemill.builder import accounts

records = [{"text": "é", "n": 1, "x": 0.5, "ok": None, "meta": {"tags": ["a"]}}]
records += [{"text": "", "x": 1, "ok": True}]
write_records("a.jsonl", records * 2)
write_records("a.parquet", read_records("a.jsonl"))
write_records("b.parquet", dedup(keep(read_records("a.parquet"), lambda record: record["n"], "none"), "text"))
accounts.of_step(Path("counts"), Path("out"), {"work": os.getcwd()}, [], is_shard=True)
assert os.listdir("out") and "pandas" not in sys.modules
"""


def test_plain_records_are_written_without_importing_pandas(tmp_path):
    environment = {**os.environ, "FLAKEMILL_COUNTS": "counts", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", SHARD], cwd=tmp_path, env=environment, check=True)
    assert pq.read_table(tmp_path / "b.parquet")["meta"].to_pylist() == [{"tags": ["a"]}]

"""Rows that go from Arrow to Parquet in spans end as those that go one at a time."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import dedup, keep, read_records, write_records
from flakemill.builder import accounts
from flakemill.records.ledger import NAME
from flakemill.records.stream import has_spans

SCHEMA = pa.schema({"text": pa.string(), "n": pa.int8(), "tags": pa.list_(pa.string())})
RECORD = st.fixed_dictionaries(
    {
        "text": st.none() | st.text("aé", max_size=2),
        "n": st.none() | st.integers(0, 3),
        "tags": st.lists(st.text("x", max_size=1), max_size=2),
    }
)
TABLE = pa.table({"v": ["a", "b", "a", "c"]})


@settings(max_examples=25)
@given(
    st.lists(st.lists(RECORD, max_size=12), min_size=1, max_size=3),
    st.sampled_from(SCHEMA.names),
    st.lists(RECORD, max_size=2),
    st.sampled_from([None, (1, 2)]),
)
def test_both_ways_give_the_same_file_counts_and_ledger(tmp_path_factory, files, key, against, shard):
    folder = tmp_path_factory.mktemp("spans").resolve()
    paths = [folder / f"{number}.parquet" for number in range(len(files))]
    for path, records in zip(paths, files, strict=True):
        pq.write_table(pa.Table.from_pylist(records, SCHEMA), path, row_group_size=5)

    def step(out, in_spans):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NIX_STORE", str(folder))
            patch.setenv("FLAKEMILL_COUNTS", str(out / "journals"))
            records = keep(read_records(paths, shard=shard), pc.field("n") > 0, "zero")
            records = keep(dedup(records, key, against=against), pc.field("text") != "a", "a")
            assert has_spans(records)
            if not in_spans:
                patch.setattr("flakemill.formats.parquet_rows.has_spans", lambda _: False)
            write_records(out / "kept.parquet", records)
        manifest = accounts.of_step(out / "journals", out, {"dataset": str(folder)}, [], is_shard=True)
        return manifest, {file.name: file.read_bytes() for file in (out / "kept.parquet", *out.glob(NAME))}

    assert step(folder / "spans", True) == step(folder / "rows", False)


def test_a_stream_that_was_begun_or_closed_does_not_start_again(tmp_path):
    begun, closed, inner = dedup(TABLE, "v"), dedup(TABLE, "v"), dedup(TABLE, "v")
    outer = keep(inner, pc.field("v") != "c", "c")
    assert next(begun) == next(inner) == {"v": "a"}
    closed.close()
    assert [write_records(tmp_path / "a.parquet", it) for it in (begun, closed, outer)] == [2, 0, 1]


def test_streams_that_were_written_are_spent(tmp_path):
    inner = keep(TABLE, pc.field("v") != "c", "c")
    outer = dedup(inner, "v")
    assert write_records(tmp_path / "a.parquet", outer) == 2
    with pytest.warns(UserWarning, match=r"keep\(\) were read to their end"):
        assert list(inner) == []
    with pytest.warns(UserWarning, match=r"dedup\(\) were read to their end"):
        assert write_records(tmp_path / "a.parquet", outer) == 0

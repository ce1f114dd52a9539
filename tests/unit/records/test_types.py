"""Types flow from Parquet and Arrow to Parquet, and no value is changed on the way in."""

import copy
import datetime as dt
import decimal
import json
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, dedup, keep, mix, read_records, split, transform, write_records
from flakemill.formats import parquet_rows
from flakemill.formats.arrow_types import to_python

pytestmark = pytest.mark.filterwarnings("error")

NOON = dt.datetime(2024, 3, 1, 12, 30)
COLUMNS = {
    "n": pa.array([0, 1, 2, 3], pa.int8()),
    "hash": pa.array([7, 2**63 + 11, None, 0], pa.uint64()),
    "vector": pa.array([[0.5, 1], [0.1, 2], [0, 0], [3, 4]], pa.list_(pa.float32(), 2)),
    "map": pa.array([[("a", 1)], [], None, [("b", None)]], pa.map_(pa.string(), pa.int16())),
    "kind": pa.array(["a", "b", None, "a"]).dictionary_encode(),
    "text": pa.array(["é", "", None, "x"], pa.large_string()),
    "price": pa.array([decimal.Decimal("1.50"), None, 2, 3], pa.decimal128(9, 2)),
    "at": pa.array([NOON, None, NOON, NOON], pa.timestamp("ms", "UTC")),
    "inner": pa.array([{"a": [1]}, None, {"a": None}, {"a": []}], pa.struct({"a": pa.list_(pa.uint8())})),
    "half": pa.array(np.arange(4, dtype=np.float16)),
    "view": pa.array(["a", "b" * 20, None, ""], pa.string_view()),
    "digest": pa.array([b"ab", b"cd", None, b"ef"], pa.binary(2)),
}
TABLE = pa.table(COLUMNS, metadata={"made by": "a test"})
# Python has no value for these.
BEYOND = TABLE.append_column("far", pa.array([2**62, 1, 2, 3], pa.timestamp("us")))


@pytest.fixture
def stored(tmp_path):
    def stored(records, **options):
        write_records(tmp_path / "out.parquet", records, **options)
        return pq.read_table(tmp_path / "out.parquet")

    return stored


@pytest.fixture
def source(tmp_path):
    pq.write_table(TABLE, tmp_path / "in.parquet", row_group_size=3)
    return lambda: read_records(tmp_path / "in.parquet")


CHAINS = {
    "a function": (lambda it: keep(it, lambda r: r["n"] != 1, "one"), [0, 2, 3]),
    "any function": (lambda it: keep(it, lambda r: dict(r)["n"] != 1, "one"), [0, 2, 3]),
    "an expression": (lambda it: keep(it, pc.field("hash").is_valid(), "null"), [0, 1, 3]),
    "dedup": (lambda it: dedup(it, "kind"), [0, 1, 2]),
    "split": (lambda it: (r for _, r in split(it, {"all": 1}, "n")), [0, 1, 2, 3]),
    "a generator": (lambda it: (r for r in keep(it, bool, "empty") if r["n"] > 1), [2, 3]),
    "a list": (lambda it: list(keep(it, bool, "empty"))[::-1], [3, 2, 1, 0]),
    "copies": (lambda it: ({**r} for r in keep(it, bool, "empty")), [0, 1, 2, 3]),
    "deep copies": (lambda it: copy.deepcopy(list(keep(it, bool, "empty"))), [0, 1, 2, 3]),
    "transform": (lambda it: transform(it, lambda r: {"n": r["n"]}), [0, 1, 2, 3]),
    "transform of lists": (lambda it: transform(it, lambda rs: [{}] * len(rs), 3), [0, 1, 2, 3]),
    "mix": (lambda it: mix([it, []], [1, 0]), [0, 1, 2, 3]),
    "nothing": (lambda it: keep(it, lambda r: False, "all"), []),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_schema_flows_through(stored, source, name):
    chain, kept = CHAINS[name]
    for records in source(), TABLE:
        table = stored(chain(records))
        assert table.schema.equals(TABLE.schema)
        assert table.schema.metadata == TABLE.schema.metadata
        assert table.to_pylist() == [TABLE.to_pylist()[row] for row in kept]


def test_columns_that_nobody_looks_at_stay_in_arrow(stored, tmp_path):
    chain = dedup(keep(BEYOND, (pc.field("n") < 3) & pc.field("inner").is_valid(), "x"), "hash")
    assert stored(chain)["far"].cast(pa.int64()).to_pylist() == [2**62, 2]
    with pytest.raises(FlakemillError, match=r"out.parquet, row 1: it cannot be read"):
        list(read_records(tmp_path / "out.parquet"))
    skipping = read_records(tmp_path / "out.parquet", on_error="skip")
    assert stored(skipping)["n"].to_pylist() == [2]
    assert skipping.counts["dropped"] == {"bad value": 1}


def test_what_a_script_changes_is_stored_and_the_rest_keeps_its_type(stored, source):
    def change(record):
        record["n"] += 1
        record["vector"][0] = 0.25
        record["map"] = {"z": 5}
        record["price"] = "free"
        record["new"] = 1
        return record.pop("hash") != 0

    table = stored(keep(source(), change, "zero"))
    expected = [record for record in source() if change(record)]
    assert table.to_pylist() == [record | {"map": [("z", 5)]} for record in expected]
    assert [table[name].type for name in ("n", "vector", "map")] == [
        TABLE[name].type for name in ("n", "vector", "map")
    ]
    grown = stored(keep(source(), lambda r: r["inner"] and r["inner"].update(a=[300]) is None, "null"))
    assert grown["inner"].to_pylist() == [{"a": [300]}] * 3


def test_a_later_file_may_widen_what_was_written_already(stored, tmp_path):
    first = pa.concat_tables([TABLE] * 100).append_column("second", pa.array([NOON] * 400, pa.timestamp("s")))
    with pa.ipc.new_file(tmp_path / "a.arrow", first.schema) as writer:
        writer.write_table(first.combine_chunks())
    write_records(tmp_path / "b.parquet", [{"n": 0.5, "new": "x"}])
    records = list(read_records(tmp_path))
    table = stored(read_records(tmp_path))
    assert table.to_pylist() == [dict.fromkeys(table.column_names) | record for record in records]


def test_a_mix_of_tables_and_dicts_keeps_its_order(stored, source):
    def mixed():
        other = pa.table({"n": pa.array([10, 11, 12, 13], pa.int32())})
        return mix([source(), other, [{"n": 20, "new": "x"}] * 4], [1, 1, 1], seed=3)

    table = stored(mixed())
    assert table.to_pylist() == [dict.fromkeys(table.column_names) | record for record in mixed()]


@pytest.mark.parametrize(
    "chain", [iter, lambda it: mix([it], [1]), lambda it: keep(it, pc.field("n") >= 0, "x")]
)
def test_a_record_is_stored_as_it_was_when_it_was_yielded(stored, chain):
    def growing():
        record = {"turns": [], "ids": np.zeros(2, int), "bytes": bytearray()}
        for n in range(3):
            record["n"], record["ids"][:] = n, n
            record["turns"].append({"n": n})
            record["bytes"].append(n)
            yield record

    assert stored(chain(growing())).to_pylist() == [
        {"turns": [{"n": k} for k in range(n + 1)], "ids": [n, n], "bytes": bytes(range(n + 1)), "n": n}
        for n in range(3)
    ]


@pytest.mark.parametrize("gap", [0, 9000])
@pytest.mark.parametrize(
    "values",
    [
        [NOON.date(), NOON],
        [NOON, 1709296200],
        [NOON, NOON.replace(tzinfo=dt.UTC)],
        [NOON.time().replace(tzinfo=dt.UTC)] * 2,
        [{"score": 0.5}, {"score": True}],
        [[1], [True]],
        ["ebb", b"flow"],
        [["a"], "ab"],
        [0.5, 2**53 + 1],
        [-1, 2**63],
        [decimal.Decimal("0.1"), 0.1],
        [uuid.UUID(int=1), b"x" * 16],
        [{1: 2}, {}],
        ["a", "\ud800"],
    ],
    ids=str,
)
def test_a_value_that_cannot_be_stored_exactly_is_refused(stored, values, gap):
    for first, second in values, values[::-1]:
        with pytest.raises(FlakemillError, match="field 'v"):
            stored([{"v": first}] + [{}] * gap + [{"v": second}])


@pytest.mark.parametrize("gap", [0, 9000])
@pytest.mark.parametrize(
    "values",
    [
        [7, 2**63 + 11],
        [[{"a": 2**64 - 1}], [None, {"a": 0}]],
        [1, 0.5],
        [np.float32(0.1), 0.1],
        [np.int8(-1), np.uint32(2**32 - 1)],
        [decimal.Decimal("1.5"), decimal.Decimal("1000.25")],
        [10**15, decimal.Decimal("0.5")],
        [NOON.replace(tzinfo=dt.UTC), NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=2)))],
        [[], [[0.5], [1]]],
    ],
    ids=str,
)
def test_values_that_one_type_holds_come_back_equal(stored, values, gap):
    found = stored([{"v": values[0]}] + [{}] * gap + [{"v": values[1]}])["v"].to_pylist()
    assert [found[0], found[-1]] == [it.item() if isinstance(it, np.generic) else it for it in values]


def test_empty_objects_arrays_and_cycles(stored):
    record = {"a": {}, "b": [{"c": {}}], "grid": np.ones((2, 2), np.float32)}
    table = stored([record])
    assert table.to_pylist() == [{"a": None, "b": [{"c": None}], "grid": [[1, 1], [1, 1]]}]
    assert table["grid"].type == pa.list_(pa.list_(pa.float32()))
    record["b"] += [record, record]
    for records in [record], iter([record]):
        with pytest.raises(FlakemillError):
            stored(records)


def test_a_declared_schema(stored, source):
    schema = pa.schema(
        {"n": pa.int16(), "x": pa.float32(), "on": pa.date32(), "m": pa.map_(pa.int8(), pa.string())}
    )
    table = stored([{"x": 0.1, "n": "7", "on": "2024-03-01", "m": {1: "a"}, "unset": None}], schema=schema)
    assert table.schema == stored([], schema=schema).schema == schema
    assert table.to_pylist() == [{"n": 7, "x": np.float32(0.1), "on": NOON.date(), "m": [(1, "a")]}]
    assert stored(iter(TABLE.to_pylist()), schema=TABLE.schema).to_pylist() == TABLE.to_pylist()
    wider = TABLE.schema.set(0, pa.field("n", pa.float64()))
    assert stored(source(), schema=wider).schema == wider


@pytest.mark.parametrize(
    ("field", "value", "path"),
    [
        (pa.int8(), 300, "v"),
        (pa.int8(), 1.5, "v"),
        (pa.int8(), True, "v"),
        (pa.string(), 7, "v"),
        (pa.float32(), 1e300, "v"),
        (pa.date32(), NOON, "v"),
        (pa.timestamp("s"), NOON.replace(microsecond=1), "v"),
        (pa.list_(pa.string()), "abc", "v"),
        (pa.list_(pa.int8(), 2), [1], "v"),
        (pa.struct({"a": pa.int8()}), {"b": 1}, "v.b"),
        (pa.field("v", pa.int8(), nullable=False), None, "v"),
        (pa.field("other", pa.int8()), 1, "v"),
    ],
    ids=str,
)
def test_a_declared_schema_refuses_what_it_would_change(stored, field, value, path):
    with pytest.raises(FlakemillError, match=f"field '{path}'"):
        stored([{"v": value}], schema=pa.schema([field if isinstance(field, pa.Field) else ("v", field)]))


def test_schema_is_checked(tmp_path):
    for name, schema, message in ("a.jsonl", TABLE.schema, "has no schema"), ("a.parquet", {}, "not dict"):
        with pytest.raises(FlakemillError, match=message):
            write_records(tmp_path / name, [], schema=schema)


@pytest.mark.skipif(not hasattr(pa, "json_"), reason="this PyArrow has no JSON type")
def test_json_columns_are_values(stored, tmp_path):
    records = [{"a": {"x": [1, "y"]}, "b": ["7", None, {}]}, {"a": "text", "b": None}]
    schema = pa.schema({"a": pa.json_(), "b": pa.list_(pa.json_())})
    stored(records, schema=schema)
    assert list(read_records(tmp_path / "out.parquet")) == records
    assert stored(r for r in read_records(tmp_path / "out.parquet")).schema == schema


@settings(max_examples=10)
@given(st.integers(1, 40))
def test_the_bytes_do_not_depend_on_how_the_rows_came(tmp_path_factory, size):
    folder = tmp_path_factory.getbasetemp()
    records = [{"text": "x" * (n % 50), "ids": [n] * (n % 3) or None} for n in range(120)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet_rows, "_ROW_GROUP_BYTES", 2000)
        write_records(folder / "whole.parquet", records)
        patch.setattr(to_python, "CHUNK_ROWS", size)
        write_records(folder / "again.parquet", read_records(folder / "whole.parquet"))
    assert pq.read_metadata(folder / "whole.parquet").num_row_groups == 3
    assert (folder / "again.parquet").read_bytes() == (folder / "whole.parquet").read_bytes()


def test_a_changed_byte_in_a_page_is_noticed(tmp_path):
    path = tmp_path / "a.parquet"
    write_records(path, [{"v": np.random.default_rng(0).bytes(2000)}])
    content = bytearray(path.read_bytes())
    content[500] ^= 1
    path.write_bytes(content)
    with pytest.raises(FlakemillError, match=r"a.parquet is damaged.*checksum"):
        list(read_records(path, on_error="skip"))


def test_an_expression_on_dicts():
    records = [{"n": 1, "text": "ab", "any": object()}, {"n": None}, {"n": 5, "m": {"x": 1}}, *[{}] * 9000]
    kept = keep(records, (pc.field("n") > 1) | (pc.utf8_length(pc.field("text")) == 2), "no")
    assert list(kept) == [records[0], records[2]]
    assert kept.counts["dropped"] == {"no": 9001}
    assert list(keep(records, pc.field("m", "x") == 1, "no")) == [records[2]]
    guarded = keep(keep(TABLE, pc.field("n") != 0, "zero"), pc.scalar(6) / pc.field("n") > 2, "small")
    assert [record["n"] for record in guarded] == [1, 2]


@pytest.mark.parametrize(
    ("records", "expression", "message"),
    [
        (TABLE, pc.field("txet") == "a", "txet.*It has|txet.*record has"),
        (TABLE, pc.field("n"), "true or false, not int8"),
        (TABLE, pc.field("n") == "a", "cannot be applied"),
        ([{"v": 1}, {"v": "a"}], pc.field("v") == 1, "field 'v'.*function"),
        (["a"], pc.field("v") == 1, "Record 1 is str"),
    ],
    ids=range(5),
)
def test_an_expression_that_does_not_fit(records, expression, message):
    with pytest.raises(FlakemillError, match=message):
        list(keep(records, expression, "no"))


@pytest.mark.parametrize(
    ("expression", "late"),
    [
        (pc.field("stars") > 3, {"stars": 5}),
        (pc.utf8_length(pc.field("a (b)")) > pc.field("n"), {"a (b)": "long"}),
        (pc.match_substring(pc.field("m", "x"), "a") & (pc.field("m", "y") > 0), {"m": {"x": "a", "y": 1}}),
    ],
    ids=range(3),
)
def test_a_field_that_comes_late_is_null_before(tmp_path, expression, late):
    write_records(tmp_path / "a.parquet", [{"n": 1}])
    write_records(tmp_path / "b.jsonl", [{"n": 2, **late}])
    files = [tmp_path / "a.parquet", tmp_path / "b.jsonl"]
    assert [record["n"] for record in keep(read_records(files), expression, "no")] == [2]


@pytest.mark.parametrize(
    ("kind", "nested"),
    [
        (pa.time64("ns"), lambda it: it),
        (pa.list_(pa.struct({"t": pa.time64("ns")})), lambda it: [{"t": it}, None]),
        (pa.map_(pa.string(), pa.time64("ns")), lambda it: [("t", it)]),
    ],
    ids=range(3),
)
def test_a_time_of_day_keeps_its_nanoseconds(stored, tmp_path, kind, nested):
    table = pa.table({"at": pa.array([nested(34_200_123_456_000 + n) for n in (0, 1, 789)], kind)})
    assert stored(copy.deepcopy(list(dedup(table, "at")))).equals(table)
    write_records(tmp_path / "a.jsonl", table)
    spelt = [nested(f"09:30:00.123456{end}") for end in ("", "001", "789")]
    assert [record["at"] for record in read_records(tmp_path / "a.jsonl")] == json.loads(json.dumps(spelt))


def test_spark_s_times_keep_their_years_and_their_nanoseconds(stored, tmp_path):
    def saved(**columns):
        path = tmp_path / "spark.parquet"
        pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=False)
        return read_records(path)

    far, fine = (
        [dt.datetime(9999, 12, 31), None, dt.datetime(1623, 11, 8)],
        pa.array([1, 2, None], pa.timestamp("ns")),
    )
    assert list(saved(at=far, m=[{"n": 1, "all": far}] * 3)) == [
        {"at": it, "m": {"n": 1, "all": far}} for it in far
    ]
    assert stored(saved(at=fine))["at"].chunk(0) == fine
    with pytest.raises(FlakemillError, match="both nanoseconds and years"):
        list(saved(a=[[it] for it in far], b=fine))

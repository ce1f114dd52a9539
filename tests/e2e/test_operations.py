"""The operations across shards against plain Python. Nix wires their phases, which run in this process."""

import datetime
import math
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from itertools import groupby, pairwise, permutations
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakemill import FlakemillError, near_dedup, read_records, write_records
from flakemill._permutation import Permutation
from flakemill.corpus import documents, exchange
from support.phases import across, planned, records_in
from support.prose import page, words

SEEDS = range(6)


@pytest.fixture
def cut(tmp_path, monkeypatch):
    """Writes records as shards of any size, some empty, and leaves the exchange very little memory."""

    def write(records, seed, name=None, shards=None):
        draw, source = Random(seed), tmp_path / f"source-{len(list(tmp_path.iterdir()))}"
        name = name or draw.choice(["part.jsonl", "part.parquet"])
        edges = sorted(draw.randint(0, len(records)) for _ in range((shards or draw.choice([1, 3, 11])) - 1))
        for number, (start, stop) in enumerate(pairwise([0, *edges, len(records)])):
            write_records(source / f"s{number:02}" / name, records[start:stop])
        monkeypatch.setattr(exchange, "RUN_BYTES", draw.choice([1, 1 << 20]))
        monkeypatch.setattr(exchange, "BATCH_BYTES", draw.choice([300, 5000]))
        monkeypatch.setattr(exchange, "RUNS_AT_ONCE", draw.choice([2, 64]))
        monkeypatch.setattr(documents, "RECORDS_AT_ONCE", 70)
        return source, draw.choice([2, 40])

    return write


@pytest.mark.parametrize("seed", SEEDS)
def test_shuffle_gives_one_order_in_even_shards_however_it_is_cut(cut, seed):
    count, shards = [(0, 2), (1, 3), (200, 1), (201, 7), (97, 20), (300, 4)][seed]
    records = [{"n": n, "text": "same"} for n in range(count)]
    places = Permutation(count, seed, count)[np.arange(count)].tolist()
    made = across("shuffle", {"seed": seed, "shards": shards}, *cut(records, seed))
    assert records_in(made) == sorted(records, key=lambda record: places[record["n"]])
    sizes = [len(records_in([folder])) for folder in made]
    assert (len(sizes), max(sizes) - min(sizes) <= 1) == (shards, True)


def test_the_order_of_a_seed_never_changes(cut):
    made = across("shuffle", {}, *cut([{"n": n} for n in range(8)], 0))
    assert [record["n"] for record in records_in(made)] == [6, 4, 0, 1, 5, 7, 2, 3]


def chi_squared_is_usual(counts, cells):
    mean = sum(counts.values()) / cells
    statistic = sum((count - mean) ** 2 / mean for count in counts.values()) + (cells - len(counts)) * mean
    return abs(statistic - (cells - 1)) < 4 * math.sqrt(2 * (cells - 1))


def test_every_order_of_a_few_records_is_as_likely():
    orders = Counter(tuple(Permutation(5, seed, 5)[np.arange(5)].tolist()) for seed in range(12_000))
    assert set(orders) == set(permutations(range(5)))
    assert chi_squared_is_usual(orders, 120)


@pytest.mark.parametrize("count", [50_000, 300_001])
def test_neither_a_records_place_nor_its_neighbours_tell_where_it_goes(count):
    parts = (Permutation(count, 0, count)[np.arange(count)] * 30 // count).tolist()
    assert chi_squared_is_usual(Counter((n * 30 // count, part) for n, part in enumerate(parts)), 900)
    assert chi_squared_is_usual(Counter(zip(parts[::2], parts[1::2], strict=False)), 900)


@pytest.mark.parametrize("seed", SEEDS)
def test_group_puts_equal_keys_side_by_side_in_their_order(cut, seed):
    draw = Random(seed)
    keys = ["half" if draw.random() < 0.5 else f"site {draw.randrange(40)}" for _ in range(300)]
    records = [{"n": n, "site": key} for n, key in enumerate(keys)]
    made = across("group", {"key": "site"}, *cut(records, seed))
    found = [
        (key, list(group)) for it in made for key, group in groupby(records_in([it]), lambda it: it["site"])
    ]
    assert dict(found) == {key: [it for it in records if it["site"] == key] for key in keys}
    assert len(found) == len(set(keys))
    assert records_in(across("group", {"key": "site", "shards": 5}, *cut(records, -seed - 1))) == records_in(
        made
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_top_keeps_exactly_the_best_and_of_equals_the_earlier(cut, seed):
    draw, share = Random(seed), [0.29, 0.5, 1, 0.001, 0.1, 0.57][seed]
    values = [[-math.inf, -2.5, -0.0, 0.0, 1e-300, 3.0, math.inf], [2**62 + n for n in range(9)] + [-5]][
        seed % 2
    ]
    records = [{"n": n, "score": draw.choice(values)} for n in range(200)]
    best = sorted(records, key=lambda it: -it["score"])[: math.floor(Fraction(str(share)) * 200)]
    made = across("top", {"by": "score", "share": share}, *cut(records, seed))
    assert records_in(made) == sorted(best, key=lambda it: it["n"])


def without_repeated_lines(records, most):
    copies = Counter(line for it in records for line in {line.strip() for line in it["text"].split("\n")})
    for record in records:
        kept = [
            line for line in record["text"].split("\n") if not line.strip() or copies[line.strip()] <= most
        ]
        if "".join(kept).strip():
            yield record | {"text": "\n".join(kept)}


@pytest.mark.parametrize("seed", SEEDS)
def test_repeated_lines_go(cut, seed):
    draw, most = Random(seed), [6, 1, 2, 30, 6, 3][seed]

    def line():
        text = draw.choice(
            ["", "Menü", f"line {int(draw.paretovariate(0.5))}", f"rare {draw.randrange(200)}"]
        )
        return draw.choice(["", " ", "\t"]) + text + draw.choice(["", "\r", "\xa0"])

    records = [{"n": n, "text": "\n".join(line() for _ in range(draw.randrange(6)))} for n in range(250)]
    made = across("dedup", {"unit": "line", "maxCopies": most}, *cut(records, seed))
    assert records_in(made) == list(without_repeated_lines(records, most))


@pytest.mark.parametrize(("seed", "threshold"), list(enumerate([0.8, 0.8, 0.6, 1, 1, 0.8])))
def test_dedup_of_documents_equals_one_process(cut, seed, threshold):
    draw = Random(seed)
    ends = [draw.choice([0, 0, 2, 5, 9, 14]) for _ in range(150)]
    texts = [
        words(draw.randrange(12), 80)[: 80 - end] + words(f"end {n % 40}", end) for n, end in enumerate(ends)
    ]
    records = [{"n": n, "text": text} for n, text in enumerate([*map(" ".join, texts), *[page(0)] * 100])]
    draw.shuffle(records)
    expected = list(near_dedup(records, threshold=threshold))
    assert 12 < len(expected) < 150
    assert records_in(across("dedup", {"threshold": threshold}, *cut(records, seed))) == expected


SETTINGS = [
    ("shuffle", {}),
    ("group", {"key": "n"}),
    ("top", {"by": "price", "share": 1}),
    ("dedup", {"unit": "line", "maxCopies": 2}),
]


@pytest.mark.parametrize(("operation", "settings"), SETTINGS)
def test_types_and_splits_survive(tmp_path, operation, settings):
    labels = '{"info": {"features": {"n": {"_type": "ClassLabel", "names": ["a", "b", "c", "d"]}}}}'
    tables = {}
    for number, name in enumerate(["a/train", "a/test", "b/train", "c/test"]):
        columns = {
            "n": pa.array([number], pa.uint8()),
            "text": pa.array([f"{name}\nfooter"], pa.large_string()),
            "view": pa.array([name], pa.string_view()),
            "kind": pa.array([name]).dictionary_encode(),
            "time": pa.array([number + 1], pa.timestamp("ns", "UTC")),
            "price": pa.array([Decimal("1.10")]),
            "more": pa.array([{"day": datetime.date(2020, 1, 2), "blob": b"\xff"}]),
        }
        (file := tmp_path / f"source/{name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns).replace_schema_metadata({"huggingface": labels}), file)
        tables[name] = pq.read_table(file)
    made = across(operation, settings, tmp_path / "source")
    for split, names in {"train": ["a/train", "b/train"], "test": ["a/test", "c/test"]}.items():
        parts = [pq.read_table(file) for folder in made for file in folder.glob(f"{split}.parquet")]
        expected = [tables[name].drop_columns("text").drop_columns("time").to_pylist()[0] for name in names]
        assert all(part.schema == tables["a/test"].schema for part in parts)
        assert all(b"ClassLabel" in part.schema.metadata[b"huggingface"] for part in parts)
        found = pa.concat_tables(parts)
        assert sorted(found.drop_columns(["text", "time"]).to_pylist(), key=lambda it: it["n"]) == expected
        assert sorted(found["time"].cast(pa.int64()).to_pylist()) == [it["n"] + 1 for it in expected]


def test_top_takes_its_share_of_each_split(tmp_path):
    for shard, start in ("a", 0), ("b", 2):
        write_records(tmp_path / f"source/{shard}/train.jsonl", [{"x": start + 10}, {"x": start + 11}])
        write_records(tmp_path / f"source/{shard}/test.jsonl", [{"x": -start}, {"x": -start - 1}])
    made = across("top", {"by": "x", "share": 0.5}, tmp_path / "source")
    assert [it["x"] for name in ("train*", "test*") for it in records_in(made, name)] == [12, 13, 0, -1]


def test_json_stays_as_it_is_and_joins_parquet_in_its_types(tmp_path):
    loose = [{"n": 0, "meta": {}}, {"n": 1, "meta": "none"}, {"n": 2.5}]
    write_records(tmp_path / "json/a/part.jsonl", loose)
    assert sorted(records_in(across("shuffle", {}, tmp_path / "json")), key=lambda it: it["n"]) == loose
    write_records(tmp_path / "both/a/part.jsonl", [{"n": 0, "late": "yes"}])
    write_records(tmp_path / "both/b/part.parquet", [{"n": 1, "blob": b"\xff"}])
    assert sorted(records_in(across("shuffle", {}, tmp_path / "both")), key=lambda it: it["n"]) == [
        {"n": 0, "late": "yes", "blob": None},
        {"n": 1, "late": None, "blob": b"\xff"},
    ]


def test_files_keep_their_names_and_parquet_its_types(tmp_path):
    schema = pa.schema({"text": pa.large_string(), "n": pa.uint8()})
    (tmp_path / "source/b").mkdir(parents=True)
    write_records(tmp_path / "source/a/pages.jsonl.gz", [{"text": "one"}, {"text": "One"}])
    write_records(tmp_path / "source/a/more.jsonl", [{"text": "two"}])
    for name, texts in {"copies": ["one"], "empty": [], "new": ["two", "three"]}.items():
        table = pa.table([texts, range(len(texts))], schema=schema)
        pq.write_table(table, tmp_path / f"source/b/{name}.parquet")
    files = [file for folder in across("dedup", {}, tmp_path / "source") for file in sorted(folder.iterdir())]
    assert {file.name: [it["text"] for it in read_records(file)] for file in files} == {
        "more.jsonl": ["two"],
        "pages.jsonl": ["one"],
        "copies.parquet": [],
        "empty.parquet": [],
        "new.parquet": ["three"],
    }
    assert [pq.read_schema(file) for file in files[2:]] == [schema] * 3


GROUP, TOP = ("group", {"key": "x"}), ("top", {"by": "x", "share": 0.5})


@pytest.mark.parametrize(
    ("call", "suffix", "second", "message"),
    [
        (GROUP, "jsonl", [{"x": 2}, {"y": 1}], "shard b: part.jsonl, line 2 has no field 'x'"),
        (
            GROUP,
            "parquet",
            [{"x": 2}, {"x": None}],
            "shard b: part.parquet, row 2: the field 'x' is missing or null",
        ),
        (
            GROUP,
            "jsonl",
            [{"x": 2}, {"x": "2"}],
            "shard b: part.jsonl, line 2: The keys are of different types",
        ),
        (
            TOP,
            "jsonl",
            [{"x": 2}, {"x": "3"}],
            "shard b: part.jsonl, line 2: the field 'x' is '3', not a number",
        ),
        (TOP, "parquet", [{"x": 2}, {"x": math.nan}], "shard b: part.parquet, row 2: the field 'x' is nan"),
        (TOP, "jsonl", [{"x": True}], "shard b: part.jsonl, line 1: the field 'x' is True"),
        (("shuffle", {}), "parquet", [{"x": "1"}], "shard b: part.parquet, row 1: the field 'x' conflicts"),
        (
            ("shuffle", {}),
            "jsonl",
            [{"x": None}, {"x": "1"}],
            "shard b: part.jsonl, line 2: the field 'x' conflicts",
        ),
        (("dedup", {"key": "x", "threshold": 1}), "jsonl", [{"x": "1"}], "different types"),
        (
            ("dedup", {"key": "x", "unit": "line"}),
            "jsonl",
            [],
            "shard a: part.jsonl, line 1: the field 'x' is 1",
        ),
    ],
)
def test_a_bad_record_is_named(tmp_path, call, suffix, second, message):
    write_records(tmp_path / f"source/a/part.{suffix}", [{"x": 1}])
    write_records(tmp_path / f"source/b/part.{suffix}", second)
    with pytest.raises(FlakemillError, match=message):
        across(*call, tmp_path / "source")


def test_ten_thousand_shards_make_few_store_paths_and_each_has_one_reader():
    plan = planned("shuffle", {}, map(str, range(10_000)), "")
    readers = plan["earlier"] + list({it["phase"]["first"]: it["phase"] for it in plan["shards"]}.values())
    parts = [path for phase in plan["earlier"] for name, path in phase["outputs"].items() if name != "out"]
    assert len(parts) < 100_000
    assert sorted(path for phase in readers for path in phase.get("parts", ())) == sorted(parts)
    assert max(len(phase.get("parts", ())) for phase in readers) <= 50

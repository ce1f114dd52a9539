"""`keep`, `dedup`, `split` and `mix`, and their counts."""

import hashlib
import os
import random
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from itertools import count, islice, repeat

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, dedup, keep, mix, read_records, split, write_records


def rows(values):
    return [{"v": value} for value in values]


def test_keep_counts_as_it_goes():
    kept = keep(({"v": n} for n in count()), lambda row: row["v"] % 3 == 2, "off the beat")
    assert list(islice(kept, 2)) == rows([2, 5])
    assert kept.counts == {"operation": "keep", "in": 6, "out": 2, "dropped": {"off the beat": 4}}


def test_dedup_keeps_the_first_and_drops_what_is_held_out():
    records = [{"v": value, "at": at} for at, value in enumerate("abacbc")]
    unique = dedup(records, "v", against=iter(rows("cz")))
    assert list(unique) == records[:2]
    assert unique.counts == {
        "operation": "dedup",
        "in": 6,
        "out": 2,
        "dropped": {"duplicate": 2, "excluded": 2},
    }


def test_used_up_held_out_records_do_not_pass_for_none():
    held_out = keep(rows("a"), bool, "empty")
    list(held_out)
    with pytest.raises(FlakemillError, match="read to its end"):
        list(dedup(rows("a"), "v", against=held_out))


def test_keys_are_equal_exactly_when_their_values_are():
    different = [
        1,
        "1",
        b"1",
        True,
        None,
        "None",
        1.5,
        "\ud800",
        ("a", "b"),
        ("ab",),
        [["a"], "b"],
        {"a": 1, "b": 2},
    ]
    again = [1.0, np.int64(1), np.str_("1"), ["a", "b"], np.array(["ab"]), {"b": 2, "a": 1}]
    assert list(dedup(rows(different + again), "v")) == rows(different)


@pytest.mark.parametrize("absent", [[], ["flakemill.records._key_set"]])
def test_dedup_is_exact_while_its_table_grows(monkeypatch, absent):
    for module in absent:
        monkeypatch.setitem(sys.modules, module, None)
    pick = random.Random(0)
    values = ["x" * pick.randrange(40) + pick.choice("a\0é🙂") * pick.randrange(70) for _ in range(20_000)]
    assert [row["v"] for row in dedup(rows(values), "v")] == list(dict.fromkeys(values))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_a_text_is_one_key_in_arrow_and_in_python(kind):
    table = pa.table({"v": pa.array(["cut", "", "é🙂", "a", "a", "long " * 9], kind)}).slice(1)
    assert list(dedup(table, "v", against=rows(["", "é🙂"]))) == rows(["a", "long " * 9])
    assert list(dedup(rows(["cut", "é🙂", b"a"]), "v", against=table)) == rows(["cut", b"a"])


def test_split_is_the_documented_hash():
    for name, row in split(rows(map(str, range(200))), {"train": 0.75, "test": 0.25}, "v", 7):
        digest = hashlib.sha256(b"split:7:s" + row["v"].encode()).digest()
        assert name == ("test" if digest[0] < 64 else "train")


def test_adding_rows_moves_no_old_row():
    fractions = {"train": 0.8, "validation": 0.1, "test": 0.1, "none": 0}
    old = {row["v"]: name for name, row in split(rows(range(0, 4000, 3)), fractions, "v", 1)}
    grown = split(rows(reversed(range(4000))), fractions, "v", 1)
    new = {row["v"]: name for name, row in grown}
    assert old.items() <= new.items()
    assert grown.counts["parts"] == {"none": 0, **Counter(new.values())}
    assert grown.counts["parts"] == pytest.approx({name: 4000 * f for name, f in fractions.items()}, abs=80)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(0, 9))
def test_proportions_hold_in_every_prefix(weights, seed):
    given = Counter()
    for length, source in enumerate(
        islice(mix([repeat(n) for n in range(len(weights))], weights, seed), 120), 1
    ):
        given[source] += 1
        assert all(abs(given[n] - Fraction(length * w, sum(weights))) < 1 for n, w in enumerate(weights))


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.lists(st.integers(1, 50), min_size=1)), min_size=2, max_size=4)
)
def test_proportions_hold_by_size(sources):
    weights = [weight for weight, _ in sources]
    largest = max(max(sizes) for _, sizes in sources)
    endless = [[(n, size) for size in sizes] * 100 for n, (_, sizes) in enumerate(sources)]
    given = Counter()
    for source, size in islice(mix(endless, weights, 0, size=lambda item: item[1]), 100):
        given[source] += size
        assert all(
            abs(given[n] - Fraction(given.total() * w, sum(weights))) <= largest
            for n, w in enumerate(weights)
        )


def test_the_order_of_a_mix_is_fixed_by_its_seed():
    def order(seed, weights):
        return "".join(islice(mix({"a": repeat("a"), "b": repeat("b")}, weights, seed), 24))

    assert order(0, [0.7, 0.3]) == order(0, {"b": 3, "a": 7}) == "baaaaababaabaabaaaabbaaa"
    assert order(1, [0.7, 0.3]) != order(0, [0.7, 0.3])


def test_when_a_source_runs_out():
    def mixed(way, short=None):
        stream = list(mix([short or range(2), list("abcdef"), count()], [1, 1, 0], 0, on_exhausted=way))
        return [item for item in stream if isinstance(item, int)], "".join(
            i for i in stream if isinstance(i, str)
        )

    assert mixed("stop") == ([0, 1], "abc")
    assert mixed("drain") == ([0, 1], "abcdef")
    assert mixed("repeat") == mixed("repeat", iter(range(2))) == ([0, 1] * 3, "abcdef")


def test_a_repeated_file_is_counted_once(tmp_path):
    write_records(tmp_path / "a.jsonl", rows("aab"))
    short = dedup(read_records(tmp_path / "a.jsonl"), "v")
    mixed = mix({"short": short, "long": rows(range(6))}, [1, 1], on_exhausted="repeat")
    assert [row for row in mixed if isinstance(row["v"], str)] == rows("ababab")
    assert mixed.counts["parts"] == {"long": 6, "short": 6}
    assert short.counts["in"] == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: keep("a.jsonl", bool, "x"), "read_records"),
        (lambda: keep([], "x", bool), "predicate"),
        (lambda: dedup({"train": []}, "v"), "choose a split"),
        (lambda: dedup([], ["a", "b"]), "several fields"),
        (lambda: dedup(rows("a"), "text"), r"Record 1 has no field 'text'. It has \['v'\]"),
        (lambda: dedup(rows("a"), "v", against=["a"]), "Record 1 is str"),
        (lambda: dedup(rows([object()]), "v"), "not object"),
        (lambda: split([], {"a": 80, "b": 20}, "v"), "add up to 1, not 100"),
        (lambda: split([], {"a": 1}, "v", None), "seed"),
        (lambda: mix([[], []], [1]), "one entry for each"),
        (lambda: mix([[]], [-1]), "zero or more"),
        (lambda: mix([[]], [0]), "above zero"),
        (lambda: mix([[1]], [1], size=lambda _: None), "size gave None"),
        (lambda: mix([[], [1]], [1, 1], on_exhausted="repeat"), "Source 0 is empty"),
        (lambda: mix([[0], [1, 1]], [1, 1], size=abs, on_exhausted="repeat"), "of size 0"),
        (lambda: mix([[]], [1], on_exhausted="cycle"), "on_exhausted"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FlakemillError, match=message):
        list(call())


@pytest.mark.filterwarnings("error")
def test_a_stream_that_is_used_again_after_its_end_warns():
    for again in list, lambda it: [row for row in it], lambda it: list(dedup(it, "v")):  # noqa: C416
        stream = keep(rows("abc"), bool, "empty")
        assert len(again(stream)) == 3
        with pytest.warns(UserWarning, match=r"keep\(\) were read to their end"):
            assert again(stream) == []
    stream, pieces = keep(rows("abcde"), bool, "empty"), []
    while piece := list(islice(stream, 2)):
        pieces.append(len(piece))
    assert pieces == [2, 2, 1]


def test_chained_functions_see_one_record_after_another():
    seen = set()
    fresh = keep(rows("abab"), lambda row: row["v"] not in seen, "seen")
    assert list(keep(fresh, lambda row: not seen.add(row["v"]), "never")) == rows("ab")


WITHOUT_CORE = """
import sys
from importlib.machinery import PathFinder

class PythonOnly:
    def find_spec(name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("flakemill.") else None
        if spec and spec.origin.endswith(".so"):
            from importlib.util import spec_from_file_location
            from os.path import exists

            python = spec.origin.rsplit(".", 2)[0] + ".py"
            if not exists(python):
                raise ImportError(name)
            return spec_from_file_location(name, python)

sys.meta_path.insert(0, PythonOnly)
from flakemill import dedup, keep, read_records, write_records
from flakemill.records import rows

assert rows.__file__.endswith(".py")
for name in "a.parquet", "a.jsonl":
    write_records(name, ({"v": str(n % 4)} for n in range(9)))
    write_records(name, dedup(keep(read_records(name), lambda r: r["v"] != "1", "one"), "v"))
"""


def test_the_loops_run_where_nothing_was_compiled(tmp_path):
    environment = {**os.environ, "FLAKEMILL_COUNTS": "counts", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", WITHOUT_CORE], cwd=tmp_path, env=environment, check=True)
    assert list(read_records(tmp_path / "a.*")) == rows("023023")

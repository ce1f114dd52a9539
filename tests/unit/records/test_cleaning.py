"""`keep`, `dedup`, `split` and `mix`, and their counts."""

import datetime
import hashlib
import random
from collections import Counter
from fractions import Fraction
from itertools import count, islice, repeat

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, dedup, keep, mix, read_records, split, transform, write_records

WAYS_TO_READ = [list, lambda it: [row for row in it], lambda it: list(dedup(it, "v"))]  # noqa: C416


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
    with pytest.raises(FlakemillError, match="read already"):
        list(dedup(rows("a"), "v", against=held_out))


def test_keys_are_equal_exactly_when_their_values_are():
    different = [1, None, "None", 1.5, "\ud800", ("a", "b"), ("ab",), [["a"], "b"], {"a": 1, "b": 2}]
    again = [1.0, np.int64(1), np.str_("None"), ["a", "b"], np.array(["ab"]), {"b": 2, "a": 1}]
    assert list(dedup(rows(different + again), "v")) == rows(different)


@pytest.mark.parametrize(
    "keys",
    [
        ["x", "7", 7],
        [-0.5, "x", "-0.5"],
        [("a", "007"), ("a", np.int8(7))],
        ["a", b"a"],
        [True, "true"],
        ["2024-03-01", datetime.date(2024, 3, 1)],
    ],
    ids=str,
)
def test_keys_that_may_be_one_in_two_types_are_refused(keys):
    *texts, last = keys
    calls = [dedup(rows(keys), "v"), dedup(rows([last]), "v", against=rows(texts))]
    calls += [split(rows(keys), {"all": 1}, "v"), dedup(pa.table({"v": ["x", "7"]}), "v", against=rows([8]))]
    for call in calls:
        with pytest.raises(FlakemillError, match="keys are of different types"):
            list(call)


def test_dedup_is_exact_while_its_table_grows():
    pick = random.Random(0)
    values = ["x" * pick.randrange(40) + pick.choice("a\0é🙂") * pick.randrange(70) for _ in range(20_000)]
    assert [row["v"] for row in dedup(rows(values), "v")] == list(dict.fromkeys(values))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_a_text_is_one_key_in_arrow_and_in_python(kind):
    table = pa.table({"v": pa.array(["cut", "", "é🙂", "a", "a", "long " * 9], kind)}).slice(1)
    assert list(dedup(table, "v", against=rows(["", "é🙂"]))) == rows(["a", "long " * 9])
    assert list(dedup(rows(["cut", "é🙂", 7]), "v", against=table)) == rows(["cut", 7])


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
        (lambda: mix({"web": [1], "books": []}, [1, 1]), "Source books is empty"),
        (lambda: mix([[1], iter([])], [1, 1], on_exhausted="drain"), "Source 1 is empty"),
        (lambda: transform(rows("a"), lambda _: None), "Record 1: the function must return"),
        (lambda: transform(["a"], lambda _: {}), "Record 1 is str"),
        (lambda: transform(rows("ab"), lambda _: [{}], batch_size=2), "each of the 2 records"),
        (lambda: transform(rows("ab"), lambda _: {"v": [1, 2]}, batch_size=2), "not dict"),
        (lambda: transform([], dict, batch_size=0), "batch_size"),
        (lambda: mix([[0], [1, 1]], [1, 1], size=abs, on_exhausted="repeat"), "of size 0"),
        (lambda: mix([[]], [1], on_exhausted="cycle"), "on_exhausted"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FlakemillError, match=message):
        list(call())


@pytest.mark.parametrize("second", WAYS_TO_READ)
@pytest.mark.parametrize("first", WAYS_TO_READ)
def test_a_stream_is_read_only_once(first, second):
    stream = keep(rows("abc"), bool, "empty")
    assert len(first(stream)) == 3
    with pytest.raises(FlakemillError, match=r"keep\(\) have been read already"):
        second(stream)


def test_two_generators_that_were_made_beforehand_do_not_share_a_stream():
    pairs = split(rows(range(20)), {"a": 0.5, "b": 0.5}, "v")
    first, second = (row for name, row in pairs if name == "a"), (row for name, row in pairs if name == "b")
    assert list(first)
    with pytest.raises(FlakemillError, match="read already"):
        list(second)
    assert next(pairs, None) is None


def test_a_stream_that_an_operation_has_begun_is_not_read_on(tmp_path):
    stream = keep(rows([1, b"x"]), bool, "empty")
    with pytest.raises(FlakemillError, match="JSON cannot hold"):
        write_records(tmp_path / "a.jsonl", stream)
    for again in next, lambda it: write_records(tmp_path / "a.jsonl", it):
        with pytest.raises(FlakemillError, match="read already"):
            again(stream)


@pytest.mark.parametrize(("size", "expected"), [(2, [2, 2, 1]), (5, [5]), (9, [5])])
def test_a_stream_may_be_taken_in_pieces(size, expected):
    stream = keep(rows("abcde"), bool, "empty")

    def pieces():
        while piece := list(islice(stream, size)):
            yield len(piece)

    assert list(pieces()) == expected
    with pytest.raises(FlakemillError, match="read already"):
        list(pieces())


def test_a_stream_that_was_begun_or_closed_does_not_start_again(tmp_path):
    begun, closed = (dedup(pa.table({"v": list("abac")}), "v") for _ in range(2))
    assert next(begun) == {"v": "a"}
    closed.close()
    assert [write_records(tmp_path / "a.parquet", it) for it in (begun, closed)] == [2, 0]


def test_chained_functions_see_one_record_after_another():
    seen = set()
    fresh = keep(rows("abab"), lambda row: row["v"] not in seen, "seen")
    assert list(keep(fresh, lambda row: not seen.add(row["v"]), "never")) == rows("ab")


def test_a_script_s_loop_and_its_predicate_take_turns(tmp_path):
    write_records(tmp_path / "a.parquet", rows("abcdef"))
    taken = []
    for row in dedup(keep(read_records(tmp_path / "a.parquet"), lambda _: len(taken) < 2, "enough"), "v"):
        taken.append(row)
    assert taken == rows("ab")


def test_counts_are_right_in_the_middle_of_a_batch():
    unique = dedup(pa.table({"v": list("aabbcc")}), "v")
    assert list(islice(unique, 2)) == rows("ab")
    assert unique.counts == {"operation": "dedup", "in": 3, "out": 2, "dropped": {"duplicate": 1}}
    assert list(unique) == rows("c")
    assert unique.counts["in"] == 6


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    "operation",
    [
        lambda records, function: keep(records, function, "no"),
        lambda records, function: keep((row for row in records), function, "no"),
        lambda records, function: dedup(records, function),
        lambda records, function: dedup([], function, against=records),
        lambda records, function: split(records, {"all": 1}, function),
        lambda records, function: mix([records], [1], size=function),
        lambda records, function: transform(records, lambda row: {"w": function(row)}),
        lambda records, function: transform(records, lambda rows: [{"w": function(*rows)}], batch_size=1),
    ],
)
def test_a_failure_names_its_record(tmp_path, name, operation):
    write_records(tmp_path / name, rows([1, 2, 0, 3]))
    with pytest.raises(ZeroDivisionError) as caught:
        list(operation(read_records(tmp_path / name), lambda row: 1 / row["v"]))
    unit = "line" if name == "a.jsonl" else "row"
    assert caught.value.__notes__ == [f"While processing {tmp_path.resolve() / name}, {unit} 3"]


def test_a_failure_in_a_generator_names_the_record_that_it_took_last(tmp_path):
    write_records(tmp_path / "a.jsonl", rows([1, 0, 2]))
    with pytest.raises(ZeroDivisionError) as caught:
        write_records(
            tmp_path / "b.jsonl", ({"v": 1 / row["v"]} for row in read_records(tmp_path / "a.jsonl"))
        )
    assert caught.value.__notes__[0].endswith("a.jsonl, line 2")
    with pytest.raises(ZeroDivisionError) as caught:
        write_records(tmp_path / "b.jsonl", ({"v": 1 / n} for n in [0]))
    assert not hasattr(caught.value, "__notes__")


@pytest.mark.parametrize("batch_size", [None, 3000])
def test_transform_sets_fields_and_leaves_the_script_s_dicts(batch_size):
    records, sizes = rows(range(7000)), []

    def twice(given):
        sizes.append(len(given))
        return [{"w": 2 * row["v"]} for row in given] if batch_size else {"w": 2 * given["v"]}

    assert list(transform(records, twice, batch_size)) == [{"v": n, "w": 2 * n} for n in range(7000)]
    assert records == rows(range(7000))
    assert sizes == ([3000, 3000, 1000] if batch_size else [1] * 7000)


@pytest.mark.parametrize("first", [{"test": 0.1, "train": 0.9}, {"train": 0.9, "validation": 0.1}])
def test_a_part_is_not_split_again_with_the_same_seed(first):
    rest = [row for name, row in split(rows(range(500)), first, "v") if name == "train"]
    with pytest.raises(FlakemillError, match="seed=1"):
        list(split(rest, {"dev": 0.1, "train": 0.9}, "v"))
    assert 25 < Counter(name for name, _ in split(rest, {"dev": 0.1, "train": 0.9}, "v", 1))["dev"] < 65
    assert len(list(split(rows([1, 2] * 500), first, "v"))) == 1000


def test_a_small_part_that_this_process_made_is_not_split_again():
    halves, few = {"a": 0.5, "b": 0.5}, rows(f"few {n}" for n in range(12))
    named = list(split(few, halves, "v"))
    part = [row for name, row in named if name == "a"]
    with pytest.raises(FlakemillError, match="seed=1"):
        list(split(part[::-1], halves, "v"))
    assert list(split(few, halves, "v")) == named
    assert list(split(few[:8], halves, "v")) == named[:8]

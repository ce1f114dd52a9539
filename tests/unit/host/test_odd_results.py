"""`show` and `diff` on results that are damaged, and on pickles that are small and hard."""

import collections
import datetime
import decimal
import json
import os
import pickle

import numpy as np
import pytest

from flakemill.host.inspection.differences import compare
from support.results import make_result


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize(
    "spoil", [lambda path: path.symlink_to("gone"), lambda path: path.symlink_to(path), os.mkfifo]
)
def test_unreadable_results_are_not_equal(tmp_path, spoil, has_manifest):
    results = [make_result(tmp_path / side, {"rows.txt": side, "same.txt": ""}) for side in "ab"]
    for result in results:
        (result / "rows.txt").unlink()
        spoil(result / "rows.txt")
        if not has_manifest:
            (result / ".flakemill.json").unlink()
    found = compare(*results)
    assert (found["same"], found["unreadable"]) == (False, {"a": ["rows.txt"], "b": ["rows.txt"]})


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_text("")])
def test_results_that_are_damaged_alike_are_not_equal(tmp_path, spoil):
    results = [make_result(tmp_path / side, {"rows.txt": side}) for side in "ab"]
    for result in results:
        spoil(result / "rows.txt")
    assert not compare(*results)["same"]


def doubled(value, times=40):
    for _ in range(times):
        value = [value, value]
    return value


def circle(value):
    items = [value]
    items.append(items)
    return items


# Each makes the bytes of a pickle from 1 or 2.
HARD = {
    "shared lists": (lambda n: pickle.dumps(doubled(n)), "unfold"),
    "one long text many times": (lambda n: pickle.dumps([["x" * 100_000] * 10_000, n]), "unfold"),
    "rows without bytes": (lambda n: pickle.dumps(np.zeros((n << 40, 0))), "unfold"),
    "a circle": (lambda n: pickle.dumps(circle(n)), "holds itself"),
    "deep lists": (lambda n: b"]" * 50_000 + b"K%c" % n + b"a" * 50_000 + b".", "nested"),
    "a long integer": (lambda n: pickle.dumps({10**5000: n}), "integer"),
    "a long range": (lambda n: pickle.dumps([range(n << 20_000)]), "integer"),
    "a huge memo": (lambda n: b"K%cr\xff\xff\xff\x7f." % n, "memory"),
    "a key that never hashes": (lambda n: b"}K%c" % n + b"2\x86" * 60 + b"Ns.", "time"),
}
ODD = [
    decimal.Decimal("sNaN"),
    collections.deque([decimal.Decimal("sNaN"), np.arange(3)]),
    slice(np.arange(3), decimal.Decimal("sNaN")),
    range(10**30),
    {(1, 2): {frozenset([1, "a", None])}, b"\xff": "\ud800", None: float("nan")},
    {"ids": [10**30, -1]},
    datetime.datetime.min.replace(tzinfo=datetime.timezone.max),
    np.array(["NaT", "2020"], "datetime64[ns]"),
    np.zeros(2, [("a", "i4", (2,)), ("b", "S2")]),
    np.frombuffer(b"\xff" * 8, "U2"),
    np.ones(2, np.clongdouble),
    np.array([[1], {"a": np.arange(2)}], object),
    np.array(1),
    np.zeros(3, "V0"),
]


def inspected(tmp_path, make):
    pytest.importorskip("typer")
    from flakemill.cli.report import comparison, page, terminal
    from flakemill.host.builds.result_lookup import Located
    from flakemill.host.inspection import facts

    for n in 1, 2:
        (tmp_path / f"{n}.pkl").write_bytes(make(n))
    found = compare(tmp_path / "1.pkl", tmp_path / "2.pkl")
    comparison.print_differences(found)
    report = facts.gather(Located(tmp_path / "1.pkl"), 3)
    terminal.print_report(report | {"path": ""})
    page.render(report).encode()
    json.dumps([found, report])
    assert not found["same"]
    return found["files"][0], report


@pytest.mark.parametrize("name", HARD)
def test_a_hard_pickle_is_named_and_compared_by_its_bytes(tmp_path, monkeypatch, name):
    monkeypatch.setattr("flakemill.host.inspection.pickle_trial._SECONDS", 1)
    make, cause = HARD[name]
    file, report = inspected(tmp_path, make)
    assert cause in file["notes"][0]
    assert cause in report["notes"][0]
    assert file["bytes"]


@pytest.mark.parametrize("value", ODD, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("wrap", [lambda *both: list(both), lambda *both: {"a": both[0], "b": both[1]}])
def test_odd_values_are_shown_and_compared(tmp_path, value, wrap):
    file, report = inspected(tmp_path, lambda n: pickle.dumps(wrap(value, n)))
    assert report["samples"] or report["notes"]
    assert len(file["records"]) == 1 or file["notes"]

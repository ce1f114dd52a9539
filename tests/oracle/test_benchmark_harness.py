"""The harness itself, with scripts standing in for the contenders."""

import json
import sys
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: import_module(f"benchmarks.{name}")


def test_a_process_is_pinned_and_its_memory_is_its_own(module):
    ballast = b"x" * 200_000_000
    code = "import os; data = b'x' * 50_000_000; print(len(os.sched_getaffinity(0)))"
    run = module("_process").run_pinned([sys.executable, "-c", code], cores=1)
    assert run.json() == 1
    assert 50 < run.peak_mb < len(ballast) / 2e6
    with pytest.raises(module("_process").BenchmarkError, match="it broke"):
        module("_process").run_pinned([sys.executable, "-c", "raise SystemExit('it ' + 'broke')"])


@pytest.mark.parametrize(
    ("peer", "status", "expected"),
    [
        ({"seconds": 2, "digest": "same"}, 0, "| 2.00  |"),
        ({"seconds": 1.25, "digest": "same"}, 0, "those 2 should have a ratio of at least 1.5"),
        ({"seconds": 2, "digest": "other"}, 1, "tokie differs from flakemill"),
    ],
)
def test_the_report_follows_the_measurements(peer, status, expected, module, monkeypatch, tmp_path, capsys):
    process, race = module("_process"), module("tokenizers_suite.race")
    results = {"flakemill": {"seconds": 1, "digest": "same"}, "tokie": peer}
    monkeypatch.setattr(race, "model_files", lambda *_: (Path(), None))
    monkeypatch.setattr(race, "build_of", lambda name, _: module("tokenizers_suite.builds").Build(name, name))
    monkeypatch.setattr(
        race, "run_pinned", lambda words, **_: process.Run(0, 0, json.dumps(results[words[0]]), 0)
    )
    corpus, chart = tmp_path / "a <b>.jsonl", tmp_path / "chart.svg"
    corpus.write_text('{"text": "some words"}\n')
    options = [
        "--rows=encode",
        "--against=tokie",
        f"--corpus={corpus}",
        f"--peers={tmp_path}",
        f"--chart={chart}",
    ]

    assert module("__main__").main(options) == status
    assert expected in "".join(capsys.readouterr())
    assert chart.exists() == (status == 0)
    if chart.exists():
        assert {"a <b>.jsonl", "tokie"} <= set(ElementTree.parse(chart).getroot().itertext())

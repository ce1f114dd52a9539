"""`extract_text` on pages whose main text people have marked."""

from importlib import import_module

import pytest

from support.project import CHECKOUT


@pytest.mark.parametrize(("name", "least"), [("articles", 0.97), ("snippets", 0.94)])
def test_f1_is_as_the_reference_says(shared_data, monkeypatch, name, least):
    monkeypatch.syspath_prepend(CHECKOUT)
    measure, worker = map(import_module, ["benchmarks.extraction", "benchmarks.extraction.worker"])
    pages = measure.read_pages(shared_data / f"web/{name}.jsonl.xz")
    assert measure.SETS[name](pages, worker.flakemill([page["html"] for page in pages])) >= least

"""`redact` on the numbers that phonenumbers gives for every region."""

from importlib import import_module

import pytest

from support.project import CHECKOUT


def test_recall_is_as_the_reference_says(monkeypatch):
    pytest.importorskip("phonenumbers")
    monkeypatch.syspath_prepend(CHECKOUT)
    measure = import_module("benchmarks.redaction")
    for (name, form, frame), least in zip(measure.FORMS, [0.98, 0.92, 0.98, 0.5], strict=True):
        found, count = measure.recall(form, frame)
        assert found >= least * count > 0, name

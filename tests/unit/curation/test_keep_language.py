"""`keep_language`, apart from eldc itself."""

import sys

import pytest

from flakemill import FlakemillError, keep_language
from flakemill.curation.language import by_vote


def test_any_function_can_be_the_detector():
    records = [{"body": text} for text in ["en: " + "long " * 999, "fr: un", "de: eins", ""]]
    stream = keep_language(records, ["en", "de"], "body", lambda text: text[:2] or None)
    assert list(stream) == [records[0], records[2]]
    assert stream.counts["dropped"] == {"other language": 2}
    assert list(keep_language(records, "und", "body", lambda text: text[:2] or None)) == records[3:]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "und"),
        ("a" * 30, "a"),
        ("a" * 400 + "b" * 1100, "b"),
        ("a" * 20_000 + "b" * 80_000, "b"),
        ("a" * 40_000 + "é" * 10_000 + "a" * 40_000, "a"),
        (" " * 9000 + "b" * 2000, "b"),
    ],
    ids=range(6),
)
def test_most_windows_decide(text, code):
    def detect(window):
        assert len(window.encode()) <= 1000
        return window.strip()[:1] or None

    assert by_vote(detect, text) == code


def test_a_missing_eldc_leads_to_python_packages(monkeypatch):
    monkeypatch.setitem(sys.modules, "eldc", None)
    with pytest.raises(FlakemillError, match=r'pythonPackages = \[ "eldc" \]') as caught:
        keep_language([], ["en"])
    assert isinstance(caught.value, ImportError)


@pytest.mark.parametrize(
    ("languages", "detector", "message"),
    [
        ([], str, "one code or more"),
        (None, str, "must be a code or a list"),
        ("en", "eldc", "detector must be a function"),
        ("en", lambda text: ("en", 0.9), "Record 1: the detector must return a code"),
    ],
)
def test_bad_input_is_named(languages, detector, message):
    with pytest.raises(FlakemillError, match=message):
        list(keep_language([{"text": "a"}], languages, detector=detector))

"""Curation on real text, with eldc."""

import warnings
from collections import Counter
from itertools import islice

import pytest

from flakemill import FlakemillError, keep_language, keep_quality, near_dedup, read_records

ENGLISH = "The river turns the wheel, and the miller watches the stones all through the afternoon. "
FRENCH = "La rivière fait tourner la roue, et le meunier surveille les meules tout l'après-midi. "


def test_eldc_judges_a_long_text_by_more_than_its_start():
    texts = [ENGLISH, FRENCH, FRENCH * 15 + ENGLISH * 100, ENGLISH * 15 + FRENCH * 100, "\0" + ENGLISH, "42"]
    records = [{"text": text} for text in texts]
    assert list(keep_language(records, "en")) == records[0::2]


def test_a_code_that_eldc_never_gives_is_refused():
    with pytest.raises(FlakemillError, match="does not know the language 'eng'"):
        keep_language([], ["eng"])


def test_verdicts_on_the_english_corpus(shared_data):
    """datatrove keeps 3,702, 3,565 and 1,872; docs/reference/curation.md explains each difference."""
    records = list(read_records(shared_data / "text/english.jsonl.xz"))
    kept = [len(list(keep_quality(records, rules))) for rules in ("gopher", "c4", "fineweb")]
    assert kept == [3698, 3566, 1870]


def test_chinese_japanese_and_thai_survive(shared_data):
    records = read_records(shared_data / "text/multilingual.jsonl.xz")
    unspaced = list(keep_language(islice(records, 1500), ["zh", "ja", "th"]))
    assert len(unspaced) > 500
    with warnings.catch_warnings(action="ignore"):
        stream = keep_quality(near_dedup(unspaced), "fineweb")
        assert len(list(stream)) > 0.9 * len(unspaced), Counter(stream.counts["dropped"])

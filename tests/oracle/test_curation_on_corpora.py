"""Curation on real text, with eldc."""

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


@pytest.mark.parametrize(
    "text",
    [
        "ក្រុមហ៊ុន Microsoft Windows បានប្រកាសថា ខ្លួននឹងបើកការិយាល័យថ្មី",
        "The Washington Post පුවත්පත නව මෝල ගැන වාර්තා කළේය",
        "རང་འཐག་གསར་པ་ཟླ་བ་རྗེས་མར་སྒོ་འབྱེད་ཀྱི་རེད། " * 30 + ENGLISH * 3,
        "Osclófar an muileann nua an mhí seo chugainn, agus ceannóidh sé rís ó gach feirmeoir sa chúige.",
    ],
    ids=["Khmer", "Sinhala", "Tibetan", "Irish"],
)
def test_what_eldc_does_not_know_is_no_language_that_it_does(text):
    records = [{"text": text}, {"text": f"{ENGLISH * 2} In Khmer it is រោងម៉ាស៊ីន."}]
    assert list(keep_language(records, "und")) == records[:1]
    assert list(keep_language(records, "en")) == records[1:]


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
    stream = keep_quality(near_dedup(unspaced), "fineweb")
    assert len(list(stream)) > 0.9 * len(unspaced), Counter(stream.counts["dropped"])

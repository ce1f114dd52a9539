"""`keep_quality` and `quality_measures`."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, keep_quality, quality_measures, read_records, write_records
from flakemill.curation.rules import PRESETS
from support.plain_curation import quality as reference
from support.prose import ATOMS, page

GOOD = page(0)
CHINESE = "\n".join(
    [
        "水车靠河水推动，石磨把麦子磨成面粉。",
        "村里的人每到秋天就来这里排队。",
        "如今磨坊改成了博物馆，周末对外开放，孩子们很喜欢。",
    ]
)
THAI = "โรงสีเก่าตั้งอยู่ริมแม่น้ำท้ายหมู่บ้าน ชาวนานำข้าวมาสีที่นี่ทุกปีหลังฤดูเก็บเกี่ยว ปัจจุบันเปิดให้คนทั่วไปเข้าชม"


def judged(text, rules, **limits):
    """The text that is kept, or the reason."""
    stream = keep_quality([{"text": text}], rules, **limits)
    return next(stream, {}).get("text") or min(stream.counts["dropped"])


@settings(max_examples=150)
@given(st.lists(st.sampled_from(ATOMS), max_size=60).map("".join), st.integers(0, 3), st.booleans())
def test_the_core_equals_the_reference(text, min_line_words, require_end_mark):
    lines = {"min_line_words": min_line_words, "max_word_length": 9, "require_end_mark": require_end_mark}
    unspaced = reference.is_unspaced(text)
    cleaned, expected = reference.c4(text, **lines)
    expected |= reference.gopher(text, PRESETS["gopher"]["stop_words"]) | reference.fineweb(
        cleaned, unspaced, 30
    )
    assert quality_measures([text], **lines).to_pylist() == [expected | {"unspaced": unspaced}]
    off = dict.fromkeys(["max_lorem_ipsum", "max_curly_brackets", "min_sentences"])
    assert list(keep_quality([{"text": text}], "c4", **lines, **off)) == [{"text": cleaned}]


def test_measures_that_can_be_counted_on_paper():
    (row,) = quality_measures(["- the cat sat...\n\n- the cat sat...\n# 42 of"], "gopher").to_pylist()
    assert (row["words"], row["mean_word_length"], row["stop_words"]) == (8, 28 / 8, 2)
    assert (row["letter_words"], row["hashes_per_word"], row["ellipses_per_word"]) == (7 / 11, 1 / 11, 2 / 11)
    assert (row["bullet_lines"], row["repeated_lines"], row["repeated_paragraphs"]) == (2 / 3, 1 / 3, 0)
    assert (row["repeated_line_characters"], row["top_2gram"], row["top_4gram"]) == (
        16 / 42,
        10 / 42,
        32 / 42,
    )


@pytest.mark.parametrize(
    ("rules", "text", "reason"),
    [
        ("gopher", "", "min_words"),
        ("c4", "", "min_sentences"),
        ("fineweb", " \n", "min_words"),
        ("gopher", GOOD + "\n\nBuy now." * 9, "max_repeated_paragraphs"),
        ("gopher", GOOD + " buy it" * 200, "max_top_2gram"),
        ("gopher", GOOD + GOOD[:400].replace("\n", " "), "max_repeated_5grams"),
        ("gopher", GOOD.replace(" the ", " #the "), "max_hashes_per_word"),
        ("gopher", GOOD.replace(".\n", "...\n"), "max_ellipsis_lines"),
        ("gopher", "- " + GOOD.replace("\n", "\n\n• "), "max_bullet_lines"),
        ("gopher", GOOD.upper(), "min_stop_words"),
        ("c4", GOOD + "\nSome Lorem Ipsum is here.", "max_lorem_ipsum"),
        ("c4", GOOD + "\nHello there, {name}, and welcome.", "max_curly_brackets"),
        ("fineweb", GOOD.replace(".", ""), "min_punctuated_lines"),
        ("fineweb", GOOD + "\nBack to the top of the page." * 2, "max_repeated_kept_characters"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_failed_limit_is_the_reason_and_can_be_turned_off(rules, text, reason):
    assert judged(GOOD, rules) == GOOD
    assert judged(text, rules) == reason
    stream = keep_quality([{"text": text}], rules, **{reason: None})
    list(stream)
    assert reason not in stream.counts["dropped"]


def test_a_value_at_its_limit_passes():
    words = len(GOOD.split())
    assert judged(GOOD, "gopher", min_words=words, max_words=words) == GOOD
    assert judged(GOOD, "gopher", min_words=words + 1) == "min_words"
    assert judged(GOOD, "gopher", max_words=words - 1) == "max_words"
    assert judged(GOOD.upper(), "gopher", stop_words=["THE", "OF"]) == GOOD.upper()


def test_c4_removes_lines_and_leaves_the_callers_record_alone():
    extra = "\nHome\nPlease turn on JavaScript now.\nRead our Privacy Policy here.\nThis has no end mark"
    record = {"id": 7, "text": GOOD.replace(".", ".[1]") + extra}
    stream = keep_quality([record], "c4")
    assert list(stream) == [{"id": 7, "text": GOOD}]
    assert stream.counts["changed"] == {"records": 1, "lines removed": 4}
    assert record["text"].endswith(extra)
    kept = judged(GOOD + extra, "c4", remove_javascript=False, require_end_mark=False)
    assert kept == GOOD + "\nPlease turn on JavaScript now.\nThis has no end mark"


def test_windows_line_ends_change_nothing():
    assert quality_measures([GOOD.replace("\n", "\r\n")]) == quality_measures([GOOD])
    assert judged(GOOD.replace("\n", "\r\n"), "fineweb") == GOOD


@pytest.mark.parametrize("rules", PRESETS)
def test_a_script_without_spaces_is_kept_and_counted(rules):
    records = [{"text": text} for text in (GOOD, CHINESE, THAI)]
    stream = keep_quality(records, rules, **({} if rules == "c4" else {"min_words": 15}))
    assert list(stream) == records
    assert stream.counts["unspaced"] == {"records": 2}


def test_its_letters_count_as_parts_of_words():
    assert quality_measures(["水" * 60, "ก" * 60])["words"].to_pylist() == [40, 15]
    assert judged("ก" * 60, "gopher") == "min_words"


def test_repeats_are_found_in_a_script_without_spaces():
    assert judged("\n".join([CHINESE] * 3), "gopher") == "max_repeated_lines"


def test_threads_and_arrow_give_the_same(monkeypatch):
    texts = [page(n) * (1 + n % 7 * 9) + "é猫🙂"[: n % 4] for n in range(60)]
    monkeypatch.setenv("NIX_BUILD_CORES", "1")
    expected = quality_measures(texts)
    monkeypatch.setenv("NIX_BUILD_CORES", "3")
    assert quality_measures(iter(texts)) == quality_measures(pa.array(texts)) == expected
    assert quality_measures([]).schema == expected.schema


def test_parquet_keeps_its_types(tmp_path):
    table = pa.table({"id": pa.array([1, 2], pa.uint8()), "body": ["Too short.", GOOD + "\nMenu"]})
    pq.write_table(table, tmp_path / "in.parquet")
    write_records(tmp_path / "out.parquet", keep_quality(read_records(tmp_path / "in.parquet"), "c4", "body"))
    assert pq.read_table(tmp_path / "out.parquet") == pa.table({"id": [2], "body": [GOOD]}, table.schema)


@pytest.mark.parametrize("unit", ["a", "a.", "a ", "a\n", "[1", ")", "猫", "🙂"])
def test_a_megabyte_of_one_thing_gets_a_verdict(unit):
    assert len(quality_measures([unit * 1_000_000], min_line_words=None, max_word_length=None)) == 1


@pytest.mark.parametrize(
    ("records", "rules", "limits", "message"),
    [
        ([], "Gopher", {}, '"gopher", "c4" or "fineweb"'),
        ([], "gopher", {"min_word": 3}, "Did you mean min_words"),
        ([], "gopher", {"require_end_mark": True}, "gopher rules have no limit named require_end_mark"),
        ([], "gopher", {"min_words": "3"}, "min_words must be a number"),
        ([], "gopher", {"max_words": float("nan")}, "max_words must be a number"),
        ([], "gopher", {"stop_words": "the"}, "list of words"),
        ([], "gopher", {"stop_words": ["der"]}, "min_stop_words is 2"),
        ([], "c4", {"remove_citations": "no"}, "True or False"),
        ([], "c4", {"key": len}, "key must name the field"),
        ([{"text": ""}, {"body": ""}], "c4", {}, "Record 2 has no field 'text'"),
        ([{"text": None}], "c4", {}, "Record 1.*not text"),
        ([{"text": ""}, {"text": "\ud800"}], "c4", {}, "Record 2.*lone surrogate"),
    ],
)
def test_bad_input_is_named(records, rules, limits, message):
    with pytest.raises(FlakemillError, match=message):
        list(keep_quality(records, rules, **limits))

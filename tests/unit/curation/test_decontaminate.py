"""`decontaminate`."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, decontaminate, read_records, write_records
from support.plain_curation.matching import covered_items
from support.prose import ATOMS, page, words

pytestmark = pytest.mark.filterwarnings("error")
ITEM = words("item", 30)
TEXTS = st.lists(st.sampled_from(ATOMS), max_size=25).map("".join)


def is_dropped(inside, items, **options):
    return not list(decontaminate([{"text": f"{page(0)} {inside} {page(1)}"}], items, **options))


@settings(max_examples=150)
@given(TEXTS, TEXTS, TEXTS, st.sampled_from([1, 3, 13]), st.sampled_from([0, 0.5, 1]))
def test_the_core_equals_the_reference(shared, before, after, n, coverage):
    text, items = f"{before} {shared}", [f"{shared} {after}", before[3:], "never there"]
    left = list(decontaminate([{"text": text}], items, n=n, coverage=coverage, min_words=1))
    assert bool(left) != bool(covered_items(text, items, n, coverage))


def test_it_takes_n_words_in_a_row():
    items = [" ".join(ITEM)]
    assert is_dropped(" ".join(ITEM[17:]), items)
    assert not is_dropped(" ".join(ITEM[18:]), items)
    assert is_dropped(" ".join(ITEM[4:12]), items, n=8)
    assert not is_dropped("x" + " ".join(ITEM[17:]), items)
    assert not is_dropped(" ".join(ITEM[17:]) + "x", items)


@pytest.mark.parametrize(
    "written",
    [
        "WHY DOESN’T THE WELL–KNOWN U.S. CAFÉ OPEN",
        "why doesnt the wellknown us cafe open",
        "why doesn t the well known u s cafe\u0301 open",
        "> Why\r\n> doesn't the well-\nknown *U.S.* ca-\nfé o\xadpen!",
    ],
)
def test_case_punctuation_and_line_breaks_make_no_difference(written):
    assert is_dropped(written, ["Why doesn't the well-known U.S. café open?"])


def test_a_short_item_must_be_there_whole():
    items = ["Two dogs run home.", "两只狗跑回家。"]
    assert is_dropped("two dogs run home", items) and is_dropped("看，两只狗跑回家了", items)
    assert not is_dropped("two dogs run", items) and not is_dropped("两只狗跑", items)
    assert not list(decontaminate([{"text": "Two dogs run home"}], items))


def test_coverage_tells_boilerplate_from_the_item():
    opening = " ".join(words("opening", 14))
    items = [f"{opening} {' '.join(words(n, 26))}" for n in range(5)]
    assert is_dropped(opening, items)
    assert not is_dropped(f"{opening} and {opening}", items, coverage=0.36)
    assert is_dropped(opening, items, coverage=0.35)
    assert is_dropped(f"{items[3][len(opening) :]} and {opening}", items, coverage=1)
    halves = [{"text": opening}, {"text": items[3][len(opening) :]}]
    assert list(decontaminate(halves, items, coverage=0.9)) == halves


@pytest.mark.parametrize(
    "item", ["Yes.", "42", "Barack Obama", "None of the above", "in the United States", "是的", "ใช่แล้วครับ"]
)
def test_a_commonplace_item_removes_only_itself(item):
    items = [" ".join(ITEM), item]
    assert not is_dropped(item, items)
    assert not list(decontaminate([{"text": f" {item.upper()}\n"}], items))
    assert is_dropped(item, items, min_words=1)
    assert list(decontaminate([{"text": item}], items, min_words=5))


@pytest.mark.parametrize(("first", "letters"), [(0xE01, 52), (0x1780, 52), (0x3041, 52), (0x4E00, 20)])
def test_letters_without_spaces_count_as_parts_of_words(first, letters):
    item = "".join(chr(first + n * n // 7 % 40) for n in range(120))
    assert is_dropped(item[9 : 9 + letters], [item])
    assert not is_dropped(item[9 : 8 + letters], [item])


def test_a_short_sum_matches_only_with_its_operators():
    items = ["What is 12 + 7?", "What is 12 * 7?", "Solve x + y = z now"]
    for text in "what is 12+7", "**What is 12 × 7?**", "SOLVE x+y=z now":
        assert is_dropped(text, items)
    for text in "What is 12 - 7?", "What is 127?", "What is 12 + 70?", "Solve x - y = z now":
        assert not is_dropped(text, items)


def test_items_come_from_texts_records_or_columns(tmp_path):
    text = " ".join(ITEM)
    write_records(tmp_path / "test.parquet", [{"question": "Who is not there?", "answer": text}])
    for items in iter([text]), ["", {"text": text}], pa.array([text]), pa.table({"text": [text]}):
        assert is_dropped(text, items)
    assert is_dropped(text, read_records(tmp_path), against_key=["question", "answer"])
    assert not is_dropped(text, read_records(tmp_path), against_key="question")


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([], {}, "against= is empty"),
        (iter([]), {}, "against= is empty"),
        (["", "?!"], {}, "no item of 1 word or more"),
        (["a b"], {"min_words": 3}, "no item of 3 words or more"),
        ("test.jsonl", {}, "pass read_records"),
        ([{"premise": "a"}], {}, "against_key.*has no field 'text'"),
        (["\ud800"], {}, "Item 1 of against= holds the lone surrogate"),
        (["a"], {"n": 0}, "n must be at least 1"),
        (["a"], {"coverage": 50}, "coverage must be"),
    ],
)
def test_bad_input_is_refused_at_the_call(items, options, message):
    with pytest.raises(FlakemillError, match=message):
        decontaminate([], items, **options)


def test_items_that_were_read_already_are_refused(tmp_path):
    write_records(tmp_path / "test.jsonl", [{"text": "a"}])
    items = read_records(tmp_path)
    decontaminate([], items)
    with pytest.raises(FlakemillError, match="read already"):
        decontaminate([], items)

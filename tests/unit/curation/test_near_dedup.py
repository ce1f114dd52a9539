"""`near_dedup`."""

import unicodedata
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, near_dedup
from flakemill._native import characters
from flakemill._native.texts import read_batches
from flakemill.curation._native import kernels
from flakemill.curation.duplicates import similarity
from support.plain_curation import matching as reference
from support.prose import ATOMS, page, words


def kept(texts, **options):
    return [
        record["n"] for record in near_dedup([{"n": n, "text": t} for n, t in enumerate(texts)], **options)
    ]


def signatures(texts):
    (batch,) = read_batches(texts)
    return kernels.Signer().run(batch, 2).tolist()


@settings(max_examples=60)
@given(st.lists(st.sampled_from(ATOMS), max_size=40).map("".join))
def test_both_paths_sign_as_the_reference_does(text):
    try:
        for vectors in False, True:
            characters.use_vectors(vectors)
            assert signatures([text]) == [reference.signature(text)]
    finally:
        characters.use_vectors(True)


def test_a_signature_changes_only_on_purpose():
    assert signatures(["The wheel of the Café turns, and so do the stones."])[0][:2] == [19433, 5836]
    assert signatures(["The wheel of the Café turns, 水车 too."])[0][:4] == [36511, 56391, 21978, 39984]


def families(count):
    """Texts that differ from a few originals by any amount, so that chains and near misses come up."""
    draw, texts = Random(0), []
    for n in range(count):
        own = words(draw.randrange(12), 80)
        cut = draw.choice([0, 0, 2, 5, 9, 14])
        texts.append(" ".join(own[: 80 - cut] + words(f"end {n % 40}", cut)))
    return texts


@pytest.mark.parametrize("threshold", [0.3, 0.7, 0.8, 0.95])
def test_it_follows_the_rule(threshold):
    texts, rule = families(400), similarity(threshold)
    originals = reference.originals(signatures(texts), rule.rows, rule.needed)
    assert kept(texts, threshold=threshold) == [n for n, original in enumerate(originals) if original < 0]
    assert rule.bands().add(np.array(signatures(texts), np.uint16)).tolist() == originals


def test_a_lower_threshold_takes_shorter_bands():
    assert [similarity(threshold).rows for threshold in (0.99, 0.8, 0.7, 0.5, 0.01)] == [8, 8, 5, 3, 1]
    assert similarity(0.8) == (112, 8, 90)


@pytest.mark.parametrize(("shared", "least", "most"), [(54, 0.99, 1), (38, 0, 0.001)], ids=["0.9", "0.5"])
def test_planted_copies(shared, least, most):
    """Both texts have 57 runs of five words, so the similarity is shared / (114 - shared)."""
    pairs = 2000
    originals = [[f"w{n}x{at}" for at in range(61)] for n in range(pairs)]
    copies = [own[: shared + 4] + [f"other{word}" for word in own[shared + 4 :]] for own in originals]
    left = kept(map(" ".join, originals + copies))
    assert left[:pairs] == list(range(pairs))
    assert least <= 2 - len(left) / pairs <= most


def test_case_accents_and_punctuation_make_no_difference():
    text = "Die Straße führt über die Brücke, προς τον μύλο, к мельнице: ﬁve km."
    copies = [
        text.upper(),
        unicodedata.normalize("NFD", text),
        text.replace(" ", " -\r\n").replace("ß", "s\xads"),
    ]
    assert kept([text, *copies]) == [0]


def test_short_texts_do_not_collapse():
    texts = ["", "?", "!", "🙂", "🙁", "no", "not now", "now not", "good 🙂", "good 🙁", "猫", "犬"]
    texts += [f"item {n}" for n in range(100_000)]
    assert kept([*texts, "No!", "?", ""]) == list(range(len(texts)))


def test_short_formulas_that_differ_stay():
    texts = [f"What is 12 {sign} 7?" for sign in [*"+-*/%^<>=×÷−≤≠:", "**", "//", "+ -", "! +", "=\u0338"]]
    texts += [
        "3.4",
        "3,4",
        "f(x)",
        "f[x]",
        "F(x)",
        "x2",
        "x²",
        "(a+b)*c",
        "a+b*c",
        "return x",
        "return -x",
        "return !x",
    ]
    texts += [
        r"\Delta x",
        r"\delta x",
        "for a in b:\n  c += 1\n  return c",
        "for a in b:\n  c += 1\nreturn c",
    ]
    story = " ".join(words(0, 90))
    texts += [f"{story} {end}" for end in ("x + y", "x * y", "x * z", "5 and 7", "5 and 8")]
    code = "\n".join(f"{word} = f({n})" for n, word in enumerate(words(1, 40)))
    texts += [f"{code}\nreturn left", f"{code}\nreturn right"]
    copies = ["what is 12+7", f"Well, {story} x + y."]
    assert kept(texts + copies) == list(range(len(texts)))


def test_a_long_text_with_another_number_is_a_copy():
    assert kept([f"{' '.join(words(0, 200))} on {day} May 2024" for day in (1, 2)]) == [0]


def test_thai_texts_with_the_same_words_in_another_order_stay():
    draw, letters = Random(0), [chr(point) for point in range(0xE01, 0xE2F)]
    phrases = ["".join(draw.choices(letters, k=16)) for _ in range(30)]
    texts = ["".join(draw.sample(phrases, 30)) for _ in range(20)]
    assert kept([*texts, texts[0] + "ครับ"], threshold=0.5) == list(range(20))


def test_chinese_and_japanese_are_compared_by_letters():
    draw = Random(0)
    letters = [chr(point) for point in [*range(0x4E00, 0x4F00), *range(0x3041, 0x3090)]]
    texts = ["".join(draw.choices(letters, k=300)) for _ in range(50)]
    assert kept(texts + [text[:150] + "的" + text[151:] + "。" for text in texts]) == list(range(50))


def test_threshold_one_is_exact():
    stream = near_dedup([{"text": text} for text in [page(0), page(0).upper(), page(0), 7, 7]], threshold=1)
    assert [record["text"] for record in stream] == [page(0), page(0).upper(), 7]
    assert stream.counts["dropped"] == {"duplicate": 2}


@pytest.mark.parametrize("threshold", [0, 80, -1, True, "0.8", float("nan")])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(FlakemillError, match="threshold must be"):
        near_dedup([], threshold=threshold)

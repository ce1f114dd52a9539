"""BPETokenizer, as its users see it."""

import inspect
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakemill import BPETokenizer, FlakemillError, TokenArray
from flakemill._arguments import thread_count
from flakemill.tokenizers import progress

FIXTURES = Path(__file__).parents[2] / "fixtures"
TEXTS = ["the cat sat on the mat", "the dog's dinner isn't here\n\n", "", "naïve café 猫猫 🙂 12345"]


def trained(corpus=TEXTS, vocab_size=300, **options):
    tok = BPETokenizer(**options)
    tok.train(corpus, vocab_size=vocab_size)
    return tok


def merges_of(tok):
    return [" ".join(pair) for pair in tok._spec()["model"]["merges"]]


@pytest.fixture(scope="module")
def tok():
    return trained()


def test_ids_start_with_the_special_tokens_and_the_bytes():
    tok = BPETokenizer()
    assert (tok.pad_token_id, tok.unk_token_id, tok.bos_token_id, tok.eos_token_id) == (0, 1, 2, 3)
    assert tok.vocab_size == 260
    assert tok.encode("! ") == [4, 224]
    assert tok.decode([2, 4, 3]) == "<s>!</s>"
    assert tok.decode([2, 4, 3], skip_special_tokens=True) == "!"


def test_a_case_small_enough_for_paper():
    # a+a occurs 4 times. Then aa+a and a+b tie at 2, and a has a smaller id than aa.
    tok = trained(["aaabdaaabac"], 263)
    assert merges_of(tok) == ["a a", "a b", "aa ab"]
    assert [tok.decode([id_]) for id_ in tok.encode("aaabdaab")] == ["aaab", "d", "aa", "b"]


def test_ties_do_not_depend_on_what_came_first():
    assert merges_of(trained(["bbbaaaddddcccc"], 264)) == ["c c", "d d", "a a", "b b"]
    assert merges_of(trained(["aaabbbccccdddd"], 264)) == ["c c", "d d", "a a", "b b"]


def test_training_stops_at_the_size_the_frequency_or_the_last_pair():
    tok = BPETokenizer(vocab_size=261)
    tok.train(["abc", "ab"])
    assert merges_of(tok) == ["a b"]
    tok.train(["abc", "ab"], vocab_size=1000)
    assert merges_of(tok) == ["a b", "ab c"]
    tok.train(["abc", "ab"], vocab_size=1000, min_freq=2)
    assert merges_of(tok) == ["a b"]
    tok.train([])
    assert tok.vocab_size == 260


def datasets_column(texts):
    from datasets import Dataset

    return Dataset.from_dict({"text": texts})["text"]


FORMS = [list, tuple, iter, pa.array, lambda texts: pa.chunked_array([texts[:1], texts[1:]]), datasets_column]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same(tok, form):
    assert trained(form(TEXTS)).fingerprint == tok.fingerprint
    assert trained([form(TEXTS[2:]), TEXTS[1], form([TEXTS[0], ""])]).fingerprint == tok.fingerprint
    assert tok.encode_batch(form(TEXTS)) == TokenArray.from_lists(map(tok.encode, TEXTS), pad_id=0)


@given(st.lists(st.text()))
def test_any_text_round_trips(tok, texts):
    assert [tok.decode(tok.encode(text)) for text in texts] == texts
    assert [tok.decode(row) for row in tok.encode_batch(texts)] == texts


@pytest.mark.filterwarnings("ignore:.*allow_special")
def test_spelt_special_tokens_are_text_even_if_training_saw_them():
    text = "<s> END </s> <pad> ### END<|x|>"
    tok = trained([text, "END", "###"], 400, special_tokens=["END", "###", "<|x|>"])
    assert min(tok.encode(text) + tok.encode("END") + tok.encode("###")) >= 7
    assert tok.decode(tok.encode(text)) == text
    assert len(tok._spec()["model"]["vocab"]) == tok.vocab_size


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda tok: tok.encode(None), TypeError, "None"),
        (lambda tok: tok.encode(b"bytes"), TypeError, "bytes"),
        (lambda tok: tok.encode("a\ud800"), ValueError, "surrogate"),
        (lambda tok: tok.encode_batch("one text"), TypeError, "str"),
        (lambda tok: tok.encode_batch(["a"] * 7 + [None]), TypeError, "7"),
        (lambda tok: tok.encode_batch(["a"] * 7 + [1.5]), TypeError, "7"),
        (lambda tok: tok.encode_batch(["a"] * 7 + ["\udc00"]), ValueError, "7"),
        (lambda tok: tok.encode_batch(pa.array(["a"] * 7 + [None])), FlakemillError, "7"),
        (lambda tok: tok.encode_batch(["a"], threads=0), ValueError, "threads"),
        (lambda tok: tok.decode([5, 300]), IndexError, "300"),
        (lambda tok: tok.decode(np.array([-100])), IndexError, "-100"),
        (lambda tok: tok.decode([1.0]), TypeError, r"ids\[0\]"),
        (lambda tok: tok.train(["a"], vocab_size=259), ValueError, "at least 260"),
        (lambda tok: tok.train(["a"], vocab_size=300.0), TypeError, "vocab_size"),
        (lambda tok: tok.train([["a"] * 7 + [None]]), TypeError, "7"),
        (lambda tok: tok.train([{"text": "a"}]), TypeError, "dict"),
        (lambda tok: BPETokenizer(pattern=r"\w+"), ValueError, "'llama3'"),
        (lambda tok: BPETokenizer(special_tokens="<x>"), TypeError, "special_tokens"),
        (lambda tok: BPETokenizer(special_tokens=["x"]), ValueError, "too short"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(tok, call, kind, words):
    before = pickle.dumps(tok)
    with pytest.raises(kind, match=words) as caught:
        call(tok)
    assert isinstance(caught.value, FlakemillError)
    assert pickle.dumps(tok) == before


def test_pickles_are_plain_data_with_stable_bytes(tok):
    data = pickle.dumps(tok)
    words = {arg for _, arg, _ in pickletools.genops(data) if isinstance(arg, str)}
    assert {"flakemill", "BPETokenizer"} <= words
    assert not any("." in word for word in words)
    twin = pickle.loads(data)
    assert twin.encode_batch(TEXTS) == tok.encode_batch(TEXTS)
    assert pickle.dumps(twin) == pickle.dumps(tok) == pickle.dumps(trained(TEXTS[::-1])) == data


def test_stored_files_of_version_1_stay_the_same(tok, tmp_path):
    old = pickle.loads((FIXTURES / "bpe-tokenizer-v1.pkl").read_bytes())
    assert old.fingerprint == tok.fingerprint
    assert old.fingerprint == "83cf882df652559cdf9d461896c37188bb7b40b3f6f54c7a125ed0e07759f220"
    old.save(tmp_path / "new" / "tokenizer.json")
    saved = json.loads((tmp_path / "new" / "tokenizer.json").read_bytes())
    assert saved == json.loads((FIXTURES / "bpe-tokenizer-v1.json").read_bytes())


@pytest.mark.parametrize(
    ("merges", "words"),
    [
        ([[4, 260]], "merge 0"),
        ([[4, 5], [0, 4]], "merge 1"),
        ([[4, 5], [4, 5]], "already"),
        ([4, 5], "pairs"),
    ],
)
def test_an_inconsistent_pickle_is_refused(merges, words):
    class Damaged(BPETokenizer):
        def _state(self):
            return {**super()._state(), "merges": np.array(merges, np.uint32)}

    with pytest.raises(FlakemillError, match=words):
        BPETokenizer().__setstate__(Damaged().__reduce_ex__(4)[2])


def test_the_fingerprint_follows_whatever_changes_ids():
    variants = [trained(), trained(vocab_size=299), trained(pattern="qwen2"), trained(special_tokens=["<x>"])]
    assert len({tok.fingerprint for tok in variants}) == len(variants)


def test_threads_follow_nix(monkeypatch):
    monkeypatch.delenv("NIX_BUILD_CORES", raising=False)
    usable = thread_count(None)
    monkeypatch.setenv("NIX_BUILD_CORES", str(usable + 1))
    assert (thread_count(None), thread_count(1)) == (usable + 1, 1)
    monkeypatch.setenv("NIX_BUILD_CORES", "0")
    assert thread_count(None) == usable


def test_only_a_long_training_shows_progress(monkeypatch, capsys):
    trained()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    trained()
    assert "characters read" in capsys.readouterr().err


def test_encode_is_an_ordinary_method():
    tok = BPETokenizer()
    encode = tok.encode
    tok.train(["low lower lowest"], vocab_size=270)
    assert encode("lowest") == pickle.loads(pickle.dumps(encode))(text="lowest") == tok.encode("lowest")
    assert len(encode(" lowest")) == 1
    assert "allow_special" in inspect.signature(encode).parameters

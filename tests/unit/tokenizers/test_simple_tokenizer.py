"""The word-level tokenizer, and `Tokenizer` with no file."""

import pickle
from pathlib import Path

import pyarrow as pa
import pytest

from flakemill import FlakemillError, SimpleTokenizer, TokenArray, Tokenizer

CORPUS = ["the dog saw the cat", "a cat\tran <s>", "the end"]
both = pytest.mark.parametrize("kind", [SimpleTokenizer, Tokenizer])


def trained(kind, corpus=CORPUS, **options):
    tok = kind(vocab_size=50)
    tok.train(corpus, **options)
    return tok


@both
def test_words_are_numbered_by_count_and_then_by_spelling(kind):
    tok = trained(kind)
    assert (tok.pad_token_id, tok.unk_token_id, tok.bos_token_id, tok.eos_token_id) == (0, 1, 2, 3)
    assert tok.decode(range(tok.vocab_size)) == "<pad> <unk> <s> </s> the cat a dog end ran saw"
    assert tok.encode(" the  zebra\nran") == [4, 1, 9]
    assert tok.decode([2, 4, 5, 3], skip_special_tokens=True) == "the cat"
    assert tok.encode_batch(pa.array(CORPUS[::2])) == TokenArray.from_lists(
        [[4, 7, 10, 4, 5], [4, 8]], pad_id=0
    )
    assert tok.backend == "words"
    assert trained(kind, [iter(CORPUS[::-1])]).fingerprint == tok.fingerprint
    assert trained(kind, min_freq=2).vocab_size == 6
    assert trained(kind, vocab_size=5).vocab_size == 5


@both
def test_it_refuses_to_encode_before_training(kind):
    tok = kind(vocab_size=32000)
    with pytest.raises(FlakemillError, match="untrained and word-level"):
        tok.encode("hello world")
    tok.train(["hello"])
    assert tok.encode("hello world") == [4, 1]


@both
def test_stored_forms(kind, tmp_path):
    tok = trained(kind)
    name = {SimpleTokenizer: "simple-tokenizer-v1.pkl", Tokenizer: "tokenizer-words-v1.pkl"}[kind]
    old = pickle.loads((Path(__file__).parents[2] / "fixtures" / name).read_bytes())
    assert type(old) is kind
    assert pickle.dumps(old) == pickle.dumps(tok)
    assert old.fingerprint == "cc39d79e22f79c2f88d0b6f219a59102c798c44b040f133616a5a7cf5ee9e27d"
    tok.save(tmp_path / "words.json")
    loaded = Tokenizer(tmp_path / "words.json")
    assert loaded.fingerprint == tok.fingerprint
    assert loaded.encode_batch(CORPUS, allow_special=False) == tok.encode_batch(CORPUS, allow_special=False)
    assert loaded.decode([4, 5, 3]) == tok.decode([4, 5, 3])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda tok: SimpleTokenizer(vocab_size=3), "at least 4"),
        (lambda tok: tok.train(["a", 5]), r"texts\[1\]"),
        (lambda tok: tok.encode(5), "int"),
        (lambda tok: tok.encode_batch(["a", "\ud800"]), r"texts\[1\].*U\+D800"),
        (lambda tok: tok.decode([4, 11]), r"ids\[1\] is 11"),
        (lambda tok: tok.__setstate__((1, {"target_size": 9, "words": ["a", "a"]})), "'a'"),
        (lambda tok: tok.__setstate__((1, {"target_size": 9, "words": ["a b"]})), "'a b'"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(FlakemillError, match=words):
        call(trained(SimpleTokenizer))

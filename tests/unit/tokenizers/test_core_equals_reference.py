"""The compiled core against the plain reference, on generated text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import BPETokenizer
from flakemill.tokenizers._native.alphabet import BYTE_TOKENS
from flakemill.tokenizers._native.encoder import Encoder
from flakemill.tokenizers._native.split import split
from flakemill.tokenizers._native.trainer import Trainer
from flakemill.tokenizers.engines import patterns, reference
from support.tricky_text import tricky_text

any_pattern = st.sampled_from(patterns.NAMES)
# Few letters make many ties, repeats and overlapping pairs.
corpora = st.lists(st.text("aab é\n", max_size=80) | tricky_text, max_size=8)


@settings(max_examples=300)
@given(tricky_text, any_pattern)
def test_splitting(text, pattern):
    assert split(text, pattern) == reference.split(text, pattern)


@given(corpora, any_pattern, st.integers(0, 60), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_training(texts, pattern, limit, min_freq, threads, reserve):
    reserved = [b"ab", b"aaa"] if reserve else []
    trainer = Trainer(pattern, threads)
    trainer.feed(texts, lambda _: None)
    merges = trainer.merges(limit, min_freq, reserved, lambda _: None)
    assert merges == reference.train(texts, pattern, limit, min_freq, reserved)


@given(corpora, corpora, any_pattern, st.booleans(), st.randoms(use_true_random=True), st.integers(1, 3))
def test_encoding(seen, unseen, pattern, ignore_merges, random, threads):
    tok = BPETokenizer(pattern=pattern)
    tok.train(seen, vocab_size=320)
    merges = [(*pair, id_) for id_, pair in enumerate(tok._merges, 4 + len(BYTE_TOKENS))]
    if random.random() < 0.5:  # files made elsewhere may rank a merge before those that make its halves
        random.shuffle(merges)
        del merges[:2]
    options = {"pattern": pattern, "special": range(4), "ignore_merges": ignore_merges}
    options["prefix_space"] = pattern == "gpt2" and random.random() < 0.5
    fast, plain = (kind(tok._tokens, merges, **options) for kind in (Encoder, reference.Encoder))
    texts = seen + unseen
    assert list(map(fast.encode, texts)) == list(map(plain.encode, texts))
    batches = [encoder.encode_batch(texts, threads, before=[2], after=[3, 0]) for encoder in (fast, plain)]
    for ours, theirs in zip(*batches, strict=True):
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


@given(st.lists(st.integers(0, 259)), st.booleans())
def test_decoding_any_ids(ids, skip):
    tokens = BPETokenizer()._tokens
    fast, plain = (kind(tokens, [], special=range(4)) for kind in (Encoder, reference.Encoder))
    assert fast.decode(ids, skip) == plain.decode(ids, skip)

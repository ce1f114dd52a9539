"""The short cut through tokenizer.json gives what a full parser gives, or nothing."""

import json
import random

import pytest

from flakemill.tokenizers._native.alphabet import spell, unspell
from flakemill.tokenizers._native.vocabulary import read_vocabulary
from support.vocabularies import random_vocabulary

TOKENS, MERGES = random_vocabulary(0, 'a "quoted" \\ back/slash, [猫] {é}: longer words', 60)


def document(*, pairs=False):
    vocab = {spell(token): id_ for id_, token in reversed(list(enumerate(TOKENS)))}
    merges = [[spell(TOKENS[left]), spell(TOKENS[right])] for left, right, _ in MERGES]
    model = {"merges": merges if pairs else list(map(" ".join, merges)), "type": "BPE", "vocab": vocab}
    return {"added_tokens": [{"content": '"model": {', "vocab": 1}], "model": model, "decoder": None}


def assert_as_json(file):
    rest, tokens, merges = read_vocabulary(file)
    spec = json.loads(file)
    vocab, listed = spec["model"]["vocab"], spec["model"]["merges"]
    listed = [merge.split(" ") if isinstance(merge, str) else merge for merge in listed]
    assert dict(enumerate(tokens)) == {id_: unspell(token) for token, id_ in vocab.items()}
    assert merges.tolist() == [[vocab[a], vocab[b], vocab[a + b]] for a, b in listed]
    assert json.loads(rest) == spec | {"model": spec["model"] | {"vocab": {}, "merges": []}}


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"ensure_ascii": False, "separators": (",", ":")}])
def test_every_way_of_writing_the_file(pairs, style):
    assert_as_json(json.dumps(document(pairs=pairs), **style).encode())


@pytest.mark.parametrize(
    "model",
    [
        '"vocab": {"a": 0, "aa": 2}, "merges": ["a a"]',
        '"vocab": {"a": 0, "aa": 0}, "merges": ["a a"]',
        '"vocab": {"a": 0, "aa": 01}, "merges": ["a a"]',
        '"vocab": {"a": 0, "aa": 1.0}, "merges": ["a a"]',
        '"vocab": {"a": 0, "aa": 1, "a": 2}, "merges": ["a a"]',
        '"vocab": {"a": 0, "aa": 1, "▁": 2}, "merges": ["a a"]',
        '"vocab": {"a": 0, "aa": 1}, "merges": ["a b"]',
        '"vocab": {"a": 0, "aa": 1}, "merges": ["a a a"]',
        '"vocab": {"a": 0, "aa": 1}, "merges": ["a a", ["a", "a"]]',
        '"vocab": {"a": 0, "aa": 1}, "merges": ["a a"], "vocab": {}',
        '"vocab": {"a": 0, "aa": 1}, "merges": ["a a"], "\\u0076ocab": {}',
        '"vocab": [["a", 0.0]]',
    ],
)
def test_anything_unusual_is_left_alone(model):
    assert read_vocabulary(f'{{"model": {{{model}}}}}'.encode()) is None


def test_a_damaged_file_is_never_misread():
    file, rng, accepted = json.dumps(document(), ensure_ascii=False).encode(), random.Random(0), 0
    assert not any(read_vocabulary(file[:size]) for size in range(len(file)))
    for _ in range(2000):
        at = rng.randrange(len(file))
        damaged = file[:at] + bytes(rng.choices(b'\0 "\\,:[]{}0u\xc4', k=rng.randrange(3))) + file[at + 1 :]
        if found := read_vocabulary(damaged):
            try:
                json.loads(found[0])
            except ValueError:
                continue
            assert_as_json(damaged)
            accepted += 1
    assert accepted

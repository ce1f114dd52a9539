"""The compiled splitter against Hugging Face's pre-tokenizers."""

import json

import pytest
import tokenizers

from flakemill.tokenizers._native import split
from flakemill.tokenizers._native.alphabet import spell
from flakemill.tokenizers.engines import patterns
from support.vocabularies import long_text


def library_split(text, pattern):
    model = {"type": "BPE", "vocab": {}, "merges": []}
    spec = {"model": model, "pre_tokenizer": patterns.pre_tokenizer(pattern)}
    pre_tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec)).pre_tokenizer
    return [word for word, _ in pre_tokenizer.pre_tokenize_str(text)]


@pytest.mark.parametrize("pattern", patterns.NAMES)
def test_awkward_text(pattern):
    for seed in range(150):
        text = long_text(seed, 5000 if seed < 3 else 120)
        assert list(map(spell, split.split(text, pattern))) == library_split(text, pattern), seed


@pytest.mark.parametrize("pattern", ["gpt2", "gpt2-digits"])
def test_the_class_of_every_character(pattern):
    """In a row of all characters, words end wherever the class changes. Planes 4 to 13 are empty."""
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)]))
    assert list(map(spell, split.split(text, pattern))) == library_split(text, pattern)

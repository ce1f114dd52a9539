"""Folders whose tokenizer.json is missing or incomplete give the ids that transformers gives."""

import json

import pytest
import tokenizers
from transformers import AutoTokenizer

from flakemill import Tokenizer
from support.models import SAMPLE, small_spec, write_model

TEXTS = [*SAMPLE, "<tide> a  b <|turn|>e\u0301 <mask> 1234<extra><pad2></s><|endoftext|>"]


def assert_same(folder):
    ours, theirs = Tokenizer(folder), AutoTokenizer.from_pretrained(folder)
    assert [ours.encode(text, allow_special=True) for text in TEXTS] == theirs(TEXTS)["input_ids"]
    assert (ours.vocab_size, ours.eos_token_id) == (len(theirs), theirs.eos_token_id)
    ours.save(folder / "saved.json")
    assert tokenizers.Tokenizer.from_file(str(folder / "saved.json")).encode(TEXTS[-1]).ids == theirs.encode(
        TEXTS[-1]
    )


@pytest.mark.parametrize(
    "config",
    [
        {"tokenizer_class": "GPT2Tokenizer", "eos_token": "</s>", "pad_token": "<pad>", "bos_token": "<s>"},
        {
            "tokenizer_class": "GPT2Tokenizer",
            "add_prefix_space": True,
            "add_bos_token": True,
            "eos_token": "</s>",
        },
        {"tokenizer_class": "RobertaTokenizer"},
        {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "</s>"},
    ],
)
def test_a_vocabulary_with_its_merges(tmp_path, config):
    spec = small_spec(
        special_tokens=["<mask>" if "Roberta" in config["tokenizer_class"] else "<|endoftext|>"]
    )
    tokenizers.Tokenizer.from_str(json.dumps(spec)).model.save(str(tmp_path))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<tide>": len(spec["model"]["vocab"])}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert_same(tmp_path)


def test_tokens_that_only_the_configuration_has(tmp_path):
    size = len(small_spec()["model"]["vocab"])
    listed = {size: {"content": "<|turn|>", "special": True, "lstrip": True}, size + 1: {"content": "  "}}
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", "pad_token": "<pad2>"}
    assert_same(
        write_model(
            tmp_path,
            small_spec(),
            added_tokens_decoder=listed,
            additional_special_tokens=["<extra>"],
            **config,
        )
    )

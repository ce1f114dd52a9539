"""Real tokenizer files from the Hub, and small made-up ones."""

import json
from functools import cache
from pathlib import Path

import pytest

from flakemill import BPETokenizer

REPOSITORIES = {
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert": "google-bert/bert-base-uncased",
    "t5": "google-t5/t5-small",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "xlmr": "FacebookAI/xlm-roberta-base",
}
FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"]
SAMPLE = ["the cat sat on the mat", "Hello there, it's 12345 o'clock!\n\n", "naïve café 猫猫 🙂"]


@cache
def _download(repository):
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=FILES))
    except Exception as error:  # the kind depends on the HTTP library, and on how the Hub is out of reach
        return error


def model_folder(name):
    folder = _download(REPOSITORIES[name])
    if not isinstance(folder, Path):
        pytest.skip(f"cannot get {REPOSITORIES[name]} from the Hub: {type(folder).__name__}")
    return folder


def small_spec(**options):
    """The content of a byte-level tokenizer.json of 320 tokens at most."""
    tok = BPETokenizer(**options)
    tok.train(SAMPLE, vocab_size=320)
    return tok._spec()


def added(id_, content, **flags):
    unset = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": id_, "content": content, **unset, **flags}


def write_model(folder, spec, **config):
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder

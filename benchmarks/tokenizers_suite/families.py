"""The tokenizers to measure with: real files from the Hub, and stand-ins for those that are gated."""

import json
import pickle
from pathlib import Path

import flakemill
from benchmarks._peers import made_once
from benchmarks._process import BenchmarkError, run_pinned
from benchmarks.tokenizers_suite.builds import build_of
from benchmarks.tokenizers_suite.corpora import Corpora

GPT2 = "GPT-2"
# The repository, its revision, and SentencePiece's own file where it has one.
REAL = {
    GPT2: ("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e", None),
    "BERT": ("google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594", None),
    "mBERT": ("google-bert/bert-base-multilingual-cased", "3f076fdb1ab68d5b2880cb87a0886f315b8146f8", None),
    "T5": ("google-t5/t5-small", "df1b051c49625cf57a3d0d8d3863ed4d13564fe4", "spiece.model"),
    "XLM-R": (
        "FacebookAI/xlm-roberta-base",
        "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
        "sentencepiece.bpe.model",
    ),
}
# Byte-level stand-ins: the pattern, the normaliser and `ignore_merges`.
BYTE_LEVEL = {
    "o200k": ("o200k", None, True),
    "tekken": ("tekken", None, True),
    "DeepSeek": ("deepseek", None, False),
    "Qwen2": ("qwen2", {"type": "NFC"}, False),
}
LLAMA2 = "Llama2"
FAMILIES = ["BERT", "mBERT", "T5", "XLM-R", LLAMA2, *BYTE_LEVEL]
BYTE_LEVEL_SIZE = 100_000
TRAINED_ON = ["English rest", "multilingual rest"]


def model_files(family: str, corpora: Corpora) -> tuple[Path, Path | None]:
    """A tokenizer.json, and the same model in SentencePiece's format if there is such a one."""
    if family in REAL:
        repository, revision, own = REAL[family]
        return _download(repository, revision, "tokenizer.json"), _download(
            repository, revision, own
        ) if own else None
    sources = [corpora[name].path for name in TRAINED_ON]

    def train(folder: Path) -> None:
        if family == LLAMA2:
            python = build_of("sentencepiece", corpora.cache).python
            run_pinned([python, Path(__file__).with_name("train_llama2.py"), folder, *sources])
        else:
            _train_byte_level(family, sources, folder / "tokenizer.json")

    folder = made_once(corpora.cache, family, repr((sources, BYTE_LEVEL.get(family))).encode(), train)
    return folder / "tokenizer.json", folder / "pieces.model" if family == LLAMA2 else None


def _download(repository: str, revision: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except OSError as error:
        raise BenchmarkError(f"{name} of {repository} could not be downloaded: {error}") from error


def _train_byte_level(family: str, sources: list[Path], target: Path) -> None:
    pattern, normalizer, ignore_merges = BYTE_LEVEL[family]
    tok = flakemill.BPETokenizer(pattern=pattern, vocab_size=BYTE_LEVEL_SIZE)
    tok.train(pickle.loads(path.read_bytes()) for path in sources)
    tok.save(target)
    spec = json.loads(target.read_bytes()) | {"normalizer": normalizer}
    spec["model"]["ignore_merges"] = ignore_merges
    target.write_text(json.dumps(spec, ensure_ascii=False), encoding="utf-8")

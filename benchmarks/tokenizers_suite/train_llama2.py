"""Trains a model with Llama 2's settings, in both formats: train_llama2.py FOLDER TEXTS.pkl..."""

import json
import pickle
import sys
from pathlib import Path

import sentencepiece

CHARACTERS_OF_EACH = 5_000_000
SETTINGS = {
    "model_type": "bpe",
    "vocab_size": 32000,
    "byte_fallback": True,
    "split_digits": True,
    "allow_whitespace_only_pieces": True,
    "remove_extra_whitespaces": False,
    "normalization_rule_name": "identity",
    "character_coverage": 0.99995,
}


def replace(old: str, new: str) -> dict[str, object]:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def as_tokenizer_json(names: list[str]) -> dict[str, object]:
    ids = {name: id_ for id_, name in enumerate(names)}
    halves = ([name[:at], name[at:]] for name in names[3 + 256 :] for at in range(1, len(name)))
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    return dict.fromkeys(["truncation", "padding", "pre_tokenizer", "post_processor"]) | {
        "version": "1.0",
        "added_tokens": [{"id": id_, "content": names[id_], **flags} for id_ in range(3)],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")],
        },
        "decoder": {
            "type": "Sequence",
            "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip],
        },
        "model": dict.fromkeys(["dropout", "continuing_subword_prefix", "end_of_word_suffix"])
        | {"type": "BPE", "unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
        | {"vocab": ids, "merges": [pair for pair in halves if pair[0] in ids and pair[1] in ids]},
    }


def main(folder: Path, *sources: Path) -> None:
    lines = []
    for source in sources:
        texts = pickle.loads(source.read_bytes())
        lines += "\n".join(texts[:: sum(map(len, texts)) // CHARACTERS_OF_EACH + 1]).splitlines()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix=folder / "pieces", minloglevel=2, **SETTINGS
    )
    model = sentencepiece.SentencePieceProcessor(str(folder / "pieces.model"))
    names = model.id_to_piece(list(range(len(model))))
    (folder / "tokenizer.json").write_text(json.dumps(as_tokenizer_json(names), ensure_ascii=False), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

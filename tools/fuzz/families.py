"""Made-up WordPiece, Unigram and SentencePiece files against the library. Some have damaged maps."""

import base64
import json
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import tokenizers

from flakemill import FlakemillError, Tokenizer
from flakemill._native import characters
from tools.charsmap import compile_charsmap
from tools.fuzz.mutate import damaged_bytes
from tools.fuzz.text import ATOMS, random_text

Spec = dict[str, Any]

MAPPED = [atom for atom in ATOMS if not (atom.isascii() and atom.isprintable()) and "\0" not in atom]


def _charsmap(draw: Random) -> Spec:
    keys = [*draw.sample(MAPPED, 4), draw.choice("aeж") + "\u0301"]
    data = compile_charsmap(
        {key: "".join(draw.choices(MAPPED + [" ", "a"] * 5, k=draw.choice([0, 1, 1, 2, 20]))) for key in keys}
    )
    if draw.random() < 0.2:
        data = damaged_bytes(draw, data)
    elif draw.random() < 0.4:  # most of a map is empty, so aim at what is not
        at = draw.choice([at for at, byte in enumerate(data) if byte]) + draw.randrange(2)
        data = data[:at] + draw.randbytes(1) + data[at + 1 :]
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(data).decode()}


def _flip(draw: Random) -> bool:
    return draw.random() < 0.5


def _sentencepiece_steps(draw: Random) -> Spec:
    steps = [
        _charsmap(draw),
        {"type": "Strip", "strip_left": _flip(draw), "strip_right": True},
        {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": draw.choice(" ▁")},
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    scheme = draw.choice(["always", "always", "first", "never"])
    metaspace = {
        "type": "Metaspace",
        "replacement": "▁",
        "prepend_scheme": scheme,
        "split": draw.random() < 0.7,
    }
    by_white = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace]}
    by_bytes = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    return {
        "normalizer": {"type": "Sequence", "normalizers": [step for step in steps if draw.random() < 0.4]},
        "pre_tokenizer": draw.choice([metaspace, metaspace, by_white, None]),
        "decoder": draw.choice([metaspace, {"type": "Sequence", "decoders": by_bytes}, None]),
    }


def _made_up(draw: Random, texts: list[str]) -> Spec:
    sample = "".join(texts)[:300].replace(" ", "▁") + "▁<s>"
    names = list(dict.fromkeys(["<unk>", "<s>", "▁", *(c for c in sample if draw.random() < 0.3)]))
    merges = []
    for _ in range(400):
        start, size, more = draw.randrange(len(sample)), draw.randint(1, 3), draw.randint(1, 3)
        pair = [sample[start : start + size], sample[start + size : start + size + more]]
        if {*pair} <= {*names} and pair not in merges:
            merges.append(pair)
            names += {"".join(pair)} - {*names}
    kind, fallback = draw.choice(["WordPiece", "Unigram", "BPE"]), _flip(draw)
    names += [f"##{name}" for name in names if kind == "WordPiece" and draw.random() < 0.8]
    names += [f"<0x{byte:02X}>" for byte in range(256 * fallback)]
    vocab = {name: id_ for id_, name in enumerate(names)}
    model: Spec = {"type": kind, "vocab": vocab, "unk_token": "<unk>"}
    spec = _sentencepiece_steps(draw)
    if kind == "BPE":
        model |= {"merges": merges, "byte_fallback": fallback, "fuse_unk": _flip(draw)}
    elif kind == "Unigram":
        scored = [[name, -draw.randint(1, 9) / draw.choice([1, 3, 7])] for name in names]
        model = {"type": kind, "vocab": scored, "unk_id": 0, "byte_fallback": fallback}
    else:
        model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": draw.choice([3, 100, 600])}
        options = {name: _flip(draw) for name in ("handle_chinese_chars", "strip_accents", "lowercase")}
        spec = {
            "normalizer": {"type": "BertNormalizer", "clean_text": True, **options},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": _flip(draw)},
        }
    contents = ["<unk>", "<s>", *draw.sample([*ATOMS, "<x>", "a e"], draw.randrange(3))]
    ids = {name: id_ for id_, name in enumerate(dict.fromkeys(names + contents))}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip"], False)
    added = [
        {
            "id": ids[name],
            "content": name,
            "special": ids[name] < 2,
            "normalized": draw.random() < 0.2,
            **flags,
        }
        for name in contents
    ]
    return spec | {"model": model, "added_tokens": added}


def families(draw: Random) -> None:
    characters.use_vectors(_flip(draw))
    texts = [random_text(draw, long=True) for _ in range(draw.randint(1, 5))]
    texts.append(draw.choice(["<s>", "<unk>", " <x>"]).join(text[:9] for text in texts))
    data = json.dumps(_made_up(draw, texts))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer.json").write_text(data, encoding="ascii")
        try:
            ours = Tokenizer(folder)
        except FlakemillError:
            return
    if ours.backend != "core":
        return
    theirs = tokenizers.Tokenizer.from_str(data)
    expected = [theirs.encode(text).ids for text in texts]
    assert [ours.encode(text, allow_special=True) for text in texts] == expected
    copies = draw.choice([1, 1, 1, 20])
    batch = ours.encode_batch(texts * copies, allow_special=True, threads=draw.randint(1, 3))
    assert [row.tolist() for row in batch] == expected * copies
    assert 1 not in ours.encode_batch(texts, allow_special=False).ids
    noise, skip = draw.choices(range(ours.vocab_size), k=draw.randrange(20)), _flip(draw)
    assert ours.decode(noise, skip_special_tokens=skip) == theirs.decode(noise, skip)

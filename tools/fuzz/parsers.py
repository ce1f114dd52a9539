"""A damaged tokenizer file, line of JSON or pickled state raises an error, or gives what it should."""

import json
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from flakemill import BPETokenizer, FlakemillError, TensorDataset, TokenArray
from flakemill.errors import FormatError
from flakemill.formats._long_lines import LineParser
from flakemill.tokenizers import SimpleTokenizer, Tokenizer
from flakemill.tokenizers._native import split
from tools.fuzz.mutate import damaged, damaged_bytes
from tools.fuzz.text import random_text

CORPUS = ['the cat\'s 12 hats, aaaaaaaa "é猫🙂" \\ \n\n' * 2]
CONFIG = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": None, "chat_template": "{{ 1 }}"}


@cache
def _tokenizers() -> list[Any]:
    made: list[Any] = [BPETokenizer(pattern=name, special_tokens=["<|x|>"]) for name in split.PATTERNS]
    made.append(SimpleTokenizer())
    for tok in made:
        tok.train(CORPUS, vocab_size=300)
    return made


def _saved(tok: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        tok.save(path := Path(folder, "tokenizer.json"))
        return path.read_bytes()


def _loaded(data: bytes, config: object = None) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer.json").write_bytes(data)
        if config is not None:
            Path(folder, "tokenizer_config.json").write_text(json.dumps(config), encoding="ascii")
        return Tokenizer(folder)


@cache
def _files() -> list[bytes]:
    """Our own files, and each again with the options that other models use."""
    files = [_saved(tok) for tok in _tokenizers()]
    for data in files[:-1]:
        spec = json.loads(data)
        spec["normalizer"] = {"type": "NFC"}
        spec["model"] |= {"ignore_merges": True, "merges": list(map(" ".join, spec["model"]["merges"]))}
        spec["added_tokens"][-1] |= {"special": False, "lstrip": True}
        spec["post_processor"] = {
            "type": "RobertaProcessing",
            "cls": ["<s>", 2],
            "sep": ["</s>", 3],
            "trim_offsets": True,
            "add_prefix_space": False,
        }
        files.append(json.dumps(spec).encode())
    return files


@cache
def _objects() -> list[Any]:
    tokens = TokenArray.from_lists([[1, 2], [], [70_000]], pad_id=0)
    return [*_tokenizers(), *map(_loaded, _files()[-5:]), tokens, TensorDataset(tokens, [0.5, 1, 2])]


def _use(draw: Random, thing: Any) -> None:
    repr(thing)
    if isinstance(thing, TokenArray | TensorDataset):
        assert len(list(thing)) == len(thing)
        thing[::-1]
        return
    texts = [*CORPUS, random_text(draw), "a <s> <|x|>"]
    with suppress(FlakemillError):
        rows = [thing.encode(text) for text in texts]
        assert [row.tolist() for row in thing.encode_batch(texts)] == rows
        for row in [*rows, thing.encode(texts[-1], allow_special=True), range(min(thing.vocab_size, 500))]:
            thing.decode(row)
    assert thing.fingerprint


def tokenizer_file(draw: Random) -> None:
    data, config = draw.choice(_files()), CONFIG
    match draw.randrange(8):
        case 0:
            config = damaged(draw, config)
        case 1 | 2 | 3:
            for _ in range(draw.randint(1, 2)):
                data = damaged_bytes(draw, data)
        case 4 | 5:
            data = json.dumps(damaged(draw, json.loads(data))).encode()
        case _:
            spec = json.loads(data)
            part = draw.choice([name for name in ("vocab", "merges") if name in spec["model"]])
            spec["model"][part] = damaged(draw, spec["model"][part])
            data = json.dumps(spec).encode()
    try:
        tok = _loaded(data, config)
    except FlakemillError:
        return
    if tok.backend != "tokenizers":
        json.loads(data)  # our own parser must not accept what is not JSON
    _use(draw, tok)


def json_line(draw: Random) -> None:
    values = [random_text(draw), -1.5, None, {"in": [random_text(draw), {}]}]
    record = {random_text(draw)[:9]: draw.choice(values) for _ in range(draw.randint(1, 4))}
    line = json.dumps(record, ensure_ascii=draw.random() < 0.5).encode()
    parser = LineParser(lambda value: json.loads(value.decode()))
    assert parser.read_object(line) == record
    for _ in range(20):
        other = damaged_bytes(draw, line)
        try:
            found = parser.read_object(other)
        except (ValueError, RecursionError):
            continue
        assert repr(found) == repr(json.loads(other.decode()))


def pickled(draw: Random) -> None:
    original = draw.choice(_objects())
    version, fields = original.__reduce_ex__(4)[2]
    state = damaged(draw, (version, fields)) if draw.random() < 0.1 else (version, damaged(draw, fields))
    thing = object.__new__(type(original))
    try:
        thing.__setstate__(state)
    except FormatError:
        return
    _use(draw, thing)

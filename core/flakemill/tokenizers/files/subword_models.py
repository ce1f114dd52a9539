"""Reads a WordPiece, Unigram or SentencePiece BPE model, or raises NotExactError if it is unusual."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.tokenizers._native.merges import Merges
from flakemill.tokenizers._native.pieces import Pieces
from flakemill.tokenizers._native.tables import NotExactError
from flakemill.tokenizers.engines.added import AddedToken
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.engines.subword import Model, SubwordEngine
from flakemill.tokenizers.files import subword_steps
from flakemill.tokenizers.files.spec import OUR_KEY, Spec
from flakemill.tokenizers.normalizing.spacing import METASPACE

BPE_DEFAULTS = {"type": "BPE", "dropout": None, "unk_token": None, "fuse_unk": False, "byte_fallback": False}
BPE_UNUSED = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
MAX_SCORE = 1e30  # so that no sum overflows


def engine_for(spec: Spec, names: list[str], merges: NDArray[Any], added: Sequence[AddedToken]) -> Engine:
    options = {key: value for key, value in spec["model"].items() if key != OUR_KEY}
    special = [token.content for token in added if token.special and token.id < len(names)]
    # A special token that is also a character or a byte is the only way to write that.
    if any(len(name) == 1 or name.startswith("<0x") for name in special) or not all(names):
        raise NotExactError
    if "max_input_chars_per_word" in options:
        splitting, model = subword_steps.bert_splitting(spec), _word_piece(options, names)
    else:
        splitting = subword_steps.metaspace_splitting(spec, added)
        if METASPACE not in names:
            raise NotExactError
        if "merges" in options:
            model = _bpe(options, names, merges)
        elif splitting.pattern == "metaspace":  # in a whole text, earlier words would change how sums round
            model = _unigram(options, names)
        else:
            raise NotExactError
    return SubwordEngine(model, splitting, subword_steps.decoding_of(spec), added)


def _without(tokens: list[bytes], hidden: Collection[int]) -> list[bytes]:
    tokens = list(tokens)
    for id_ in hidden:
        tokens[id_] = b""
    return tokens


def _word_piece(options: Spec, names: list[str]) -> Model:
    match {"type": "WordPiece"} | options:
        case {
            "type": "WordPiece",
            "vocab": dict(vocab),
            "unk_token": str(unknown),
            "continuing_subword_prefix": str(prefix),
            "max_input_chars_per_word": int(longest),
            **others,
        } if not others and unknown in vocab and 0 <= longest < 1 << 63:
            tokens, unknown_id = [name.encode() for name in names], vocab[unknown]

            def build(hidden: Collection[int]) -> Pieces:
                return Pieces(
                    _without(tokens, hidden), unknown_id, prefix=prefix.encode(), longest_word=longest
                )

            return Model(names, build, prefix)
    raise NotExactError


def _spaced(names: list[str]) -> tuple[list[bytes], list[int]]:
    """The tokens as the core has them, and the ids of those with a real space, which no text leads to."""
    tokens = [name.replace(METASPACE, " ").encode() for name in names]
    return tokens, [id_ for id_, name in enumerate(names) if " " in name]


def _byte_ids(names: list[str]) -> list[int]:
    """A byte that has no token must be one that no unknown character has."""
    ids = {name: id_ for id_, name in enumerate(names) if name.startswith("<0x")}
    needless = {0xC0, 0xC1, *range(0xF5, 0x100), 0x20}
    for byte in range(256):
        if f"<0x{byte:02X}>" not in ids and not (byte in needless or (byte < 0x80 and chr(byte) in names)):
            raise NotExactError
    return [ids.get(f"<0x{byte:02X}>", 0) for byte in range(256)]


def as_the_library_reads(score: float) -> float:
    """Its JSON parser rounds twice. That moves a quarter of T5's scores by one bit, which settles ties."""
    digits, _, exponent = repr(score).partition("e")
    whole, _, fraction = digits.partition(".")
    power, value = int(exponent or 0) - len(fraction), float(int(whole + fraction))
    return value * float(10**power) if power >= 0 else value / float(10**-power)


def _unigram(options: Spec, names: list[str]) -> Model:
    match {"type": "Unigram", "byte_fallback": False} | options:
        case {
            "type": "Unigram",
            "vocab": list(vocab),
            "unk_id": int(unknown),
            "byte_fallback": bool(spells),
            **others,
        }:
            given = [score for _, score in vocab]
            if others or len(set(names)) < len(names) or not 0 <= unknown < len(names):
                raise NotExactError
            if not all(
                type(s) in (int, float) and (not s or 1 / MAX_SCORE < abs(s) < MAX_SCORE) for s in given
            ):
                raise NotExactError
            scores, (tokens, foreign) = list(map(as_the_library_reads, given)), _spaced(names)
            byte_ids = _byte_ids(names) if spells else None

            def build(hidden: Collection[int]) -> Pieces:
                return Pieces(
                    _without(tokens, [*hidden, *foreign]), unknown, scores=scores, byte_ids=byte_ids
                )

            return Model(names, build)
    raise NotExactError


def _bpe(options: Spec, names: list[str], merges: NDArray[Any]) -> Model:
    used = {key: value for key, value in options.items() if value or key not in BPE_UNUSED}
    given = {key: value for key, value in used.items() if value is not None}
    match BPE_DEFAULTS | given:
        case {
            "type": "BPE",
            "vocab": dict(vocab),
            "unk_token": str() | None as unknown,
            "fuse_unk": bool(fuse),
            "byte_fallback": bool(spells),
            **others,
        } if others.keys() == {"merges", "dropout"} and (spells or unknown in vocab):
            tokens, foreign = _spaced(names)
            missing = {"byte_ids": _byte_ids(names)} if spells else {"unknown": vocab[unknown]}
            stand_ins = missing.get("byte_ids") or [missing["unknown"]]
            if np.isin(
                merges[:, :2], [id_ for id_ in stand_ins if spells is False or names[id_][:3] == "<0x"]
            ).any():
                raise NotExactError

            def build(hidden: Collection[int]) -> Merges:
                kept = merges[~np.isin(merges, list(hidden)).any(axis=1)]
                return Merges(tokens, kept, {*hidden, *foreign}, fuse_unknown=fuse, **missing)

            return Model(names, build, joined=b"".join(set(re.findall(rb"[!-~](?= )", b"\xff".join(tokens)))))
    raise NotExactError

"""Chooses the engine for a tokenizer.json: ours only where its ids are certain to be the library's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import FormatError
from flakemill.tokenizers.engines import backend, patterns
from flakemill.tokenizers.engines.added import AddedToken
from flakemill.tokenizers.engines.alphabet import BYTE_TOKENS, unspell
from flakemill.tokenizers.engines.byte_level import ByteLevelEngine
from flakemill.tokenizers.engines.interface import Engine, Frame
from flakemill.tokenizers.files import common_parts
from flakemill.tokenizers.files.spec import OUR_KEY, Spec

# With any other key or value, a model is left to the library.
MODEL_VALUES: dict[str, tuple[object, ...]] = {
    "type": ("BPE",),
    "continuing_subword_prefix": (None, ""),
    "end_of_word_suffix": (None, ""),
    "fuse_unk": (None, False, True),
    "byte_fallback": (None, False, True),
    "ignore_merges": (None, False, True),
}
OTHER_MODEL_KEYS = {"vocab", "merges", "dropout", "unk_token", OUR_KEY}


class Loaded(NamedTuple):
    spec: Spec  # whose vocabulary and merges may have been left out
    engine: Engine
    frame: Frame


def load(data: bytes) -> Loaded:
    spec, engine = _load_quickly(data) or _load_anything(data)
    frame = common_parts.frame_of(spec.get("post_processor"))
    for id_ in frame.before + frame.after:
        if common_parts.checked_id(id_, "a token of the post_processor") >= engine.id_limit:
            raise FormatError(f"the post_processor adds the id {id_}, which is not in the vocabulary")
    return Loaded(spec, engine, frame)


def _load_quickly(data: bytes) -> tuple[Spec, Engine] | None:
    """Take the vocabulary from the core's parser. Whatever is in doubt is left to `_load_anything`."""
    if (found := backend.read_vocabulary(data)) is None:
        return None
    rest, tokens, merges = found
    try:
        spec = common_parts.parse(rest)
    except FormatError:  # whose line and column would be those of `rest`
        return None
    added = common_parts.added_tokens(spec)
    inside = [token for token in added if token.id < len(tokens)]
    outside = {unspell(token.content) for token in added if token.id >= len(tokens)}
    if any(tokens[token.id] != unspell(token.content) for token in inside):
        return None
    if outside and not outside.isdisjoint(tokens):
        return None
    engine = _our_engine(spec, added, tokens, merges, [])
    return None if engine is None else (spec, engine)


def _load_anything(data: bytes) -> tuple[Spec, Engine]:
    spec = common_parts.parse(data)
    added, names = common_parts.added_tokens(spec), common_parts.names_by_id(spec["model"])
    common_parts.check_added_tokens(added, names)
    merges = np.array(common_parts.merge_rows(spec["model"]), np.int64).reshape(-1, 3)
    if _splitting(spec) and "merges" in spec["model"] and max(names, default=0) == len(names) - 1:
        spelt = [unspell(names[id_]) for id_ in range(len(names))]
        foreign = [id_ for id_, token in enumerate(spelt) if not token]  # no text can lead to these
        tokens = [token or names[id_].encode() for id_, token in enumerate(spelt)]
        if engine := _our_engine(spec, added, tokens, merges, foreign):
            return spec, engine

    from flakemill.tokenizers.engines.library import LibraryEngine

    return spec, LibraryEngine(common_parts.without_our_key(spec), added)


def _our_engine(
    spec: Spec, added: Sequence[AddedToken], tokens: list[bytes], merges: NDArray[Any], foreign: list[int]
) -> Engine | None:
    options = _splitting(spec)
    if options is None or not _is_plain_bpe(spec["model"], tokens):
        return None
    if any(token.single_word or not token.content for token in added):
        return None
    # The library numbers new tokens as they come, whatever the file says.
    new = [token for token in added if token.id >= len(tokens)]
    if [token.id for token in new] != list(range(len(tokens), len(tokens) + len(new))):
        return None
    # Our encoder keeps special tokens from text by not knowing them, which must change no other text.
    special = [token for token in added if token.special and token.id < len(tokens)]
    unreachable = np.zeros(len(tokens), bool)
    unreachable[foreign + [token.id for token in special]] = True
    if unreachable[merges].any() or any(len(tokens[token.id]) == 1 for token in special):
        return None

    for token in special:
        tokens[token.id] = token.content.encode()
    return ByteLevelEngine(
        tokens + [token.content.encode() for token in new],
        merges,
        added,
        hidden=foreign + [token.id for token in new],
        ignore_merges=bool(spec["model"].get("ignore_merges")),
        **options,
    )


def _is_plain_bpe(model: Spec, tokens: list[bytes]) -> bool:
    if any(key not in OTHER_MODEL_KEYS and model[key] not in MODEL_VALUES.get(key, ()) for key in model):
        return False
    # A byte that has no token is dropped, unless the model has something to put in its place.
    replaces = model.get("unk_token") is not None or model.get("byte_fallback")
    return not replaces or set(BYTE_TOKENS) <= set(tokens)


def _splitting(spec: Spec) -> dict[str, Any] | None:
    """How the file normalises and splits text, as options for our engine; None if we have no such way."""
    normalizers = [step.get("type") for step in _steps(spec.get("normalizer"), "normalizers")]
    decoders = [step.get("type") for step in _steps(spec.get("decoder"), "decoders")]
    if spec.get("version", "1.0") != "1.0" or normalizers not in ([], ["NFC"]):
        return None
    if decoders not in ([], ["ByteLevel"]):
        return None
    steps = [_effect(step) for step in _steps(spec.get("pre_tokenizer"), "pretokenizers")]
    options = {"normalize": bool(normalizers), "prefix_space": False}
    if steps == [_effect(patterns.byte_level(use_regex=True) | {"add_prefix_space": True})]:
        return options | {"pattern": "gpt2", "prefix_space": True}
    for name in patterns.NAMES:
        if steps == [_effect(step) for step in _steps(patterns.pre_tokenizer(name), "pretokenizers")]:
            return options | {"pattern": name}
    return None


def _steps(component: Spec | None, key: str) -> list[Spec]:
    if component is None:
        return []
    if component.get("type") != "Sequence":
        return [component]
    return [step for inner in component[key] for step in _steps(inner, key)]


def _effect(step: Spec) -> Spec:
    """A pre-tokenizer with its defaults filled in, and with the one setting that cannot change ids fixed."""
    return {"use_regex": True, **step, "trim_offsets": True} if step.get("type") == "ByteLevel" else step

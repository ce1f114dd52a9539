"""Chooses the engine for a tokenizer.json: ours only where its ids are certain to be the library's."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import FormatError
from flakemill.tokenizers._native.alphabet import BYTE_TOKENS, unspell
from flakemill.tokenizers._native.tables import NotExactError
from flakemill.tokenizers._native.vocabulary import read_vocabulary
from flakemill.tokenizers.engines import patterns
from flakemill.tokenizers.engines.added import AddedToken
from flakemill.tokenizers.engines.byte_level import ByteLevelEngine
from flakemill.tokenizers.engines.interface import Engine, Frame
from flakemill.tokenizers.files import common_parts
from flakemill.tokenizers.files.common_parts import steps_of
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
MAX_CORE_IDS = (1 << 21) - 2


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
    if (found := read_vocabulary(data)) is None:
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
    with suppress(NotExactError):
        return spec, _byte_level_engine(spec, added, tokens, merges, [])
    return None


def _load_anything(data: bytes) -> tuple[Spec, Engine]:
    spec = common_parts.parse(data)
    added, names = common_parts.added_tokens(spec), common_parts.names_by_id(spec["model"])
    common_parts.check_added_tokens(added, names)
    merges = np.array(common_parts.merge_rows(spec["model"]), np.int64).reshape(-1, 3)
    if max(names, default=0) == len(names) - 1 and max(len(names) + len(added), len(merges)) <= MAX_CORE_IDS:
        with suppress(NotExactError):
            return spec, _our_engine(spec, added, [names[id_] for id_ in range(len(names))], merges)

    from flakemill.tokenizers.engines.library import LibraryEngine

    return spec, LibraryEngine(common_parts.without_our_key(spec), added)


def _our_engine(spec: Spec, added: Sequence[AddedToken], names: list[str], merges: NDArray[Any]) -> Engine:
    if _splitting(spec) and "merges" in spec["model"]:
        spelt = list(map(unspell, names))
        foreign = [id_ for id_, token in enumerate(spelt) if not token]  # no text can lead to these
        tokens = [token or name.encode() for token, name in zip(spelt, names, strict=True)]
        return _byte_level_engine(spec, added, tokens, merges, foreign)
    from flakemill.tokenizers.files import subword_models

    _check_common_parts(spec, added, len(names))
    return subword_models.engine_for(spec, names, merges, added)


def _check_common_parts(spec: Spec, added: Sequence[AddedToken], size: int) -> None:
    if spec.get("version", "1.0") != "1.0" or any(token.single_word or not token.content for token in added):
        raise NotExactError
    # The library numbers new tokens as they come, whatever the file says.
    new = [token.id for token in added if token.id >= size]
    if new != list(range(size, size + len(new))):
        raise NotExactError


def _byte_level_engine(
    spec: Spec, added: Sequence[AddedToken], tokens: list[bytes], merges: NDArray[Any], foreign: list[int]
) -> Engine:
    options = _splitting(spec)
    if options is None or not _is_plain_bpe(spec["model"], tokens):
        raise NotExactError
    _check_common_parts(spec, added, len(tokens))
    new = [token for token in added if token.id >= len(tokens)]
    # Our encoder keeps special tokens from text by not knowing them, which must change no other text.
    special = [token for token in added if token.special and token.id < len(tokens)]
    unreachable = np.zeros(len(tokens), bool)
    unreachable[foreign + [token.id for token in special]] = True
    if unreachable[merges].any() or any(len(tokens[token.id]) == 1 for token in special):
        raise NotExactError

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
    normalizers = [step.get("type") for step in steps_of(spec, "normalizer")]
    decoders = [step.get("type") for step in steps_of(spec, "decoder")]
    if normalizers not in ([], ["NFC"]) or decoders not in ([], ["ByteLevel"]):
        return None
    steps = list(map(_effect, steps_of(spec, "pre_tokenizer")))
    options = {"normalize": bool(normalizers), "prefix_space": False}
    if steps == [_effect(patterns.byte_level(use_regex=True) | {"add_prefix_space": True})]:
        return options | {"pattern": "gpt2", "prefix_space": True}
    for name in patterns.NAMES:
        if steps == list(
            map(_effect, steps_of({"pre_tokenizer": patterns.pre_tokenizer(name)}, "pre_tokenizer"))
        ):
            return options | {"pattern": name}
    return None


def _effect(step: Spec) -> Spec:
    """A pre-tokenizer in one of the spellings that cannot differ in their ids."""
    match step:
        case {"type": "ByteLevel"}:
            return {"use_regex": True, **step, "trim_offsets": True}
        case {"type": "Split", "pattern": {"Regex": str(regex)}}:
            regex = regex.replace("\r", r"\r").replace("\n", r"\n")
            step = step | {"pattern": {"Regex": regex}}
            # These match every character, so it is all one whether what they leave out is kept.
            gapless = regex in patterns.REGEXES.values() and regex != patterns.REGEXES["deepseek"]
            if gapless and (step.get("behavior"), step.get("invert")) == ("Removed", True):
                return step | {"behavior": "Isolated", "invert": False}
    return step

"""Reads the steps around a WordPiece or SentencePiece model, or raises NotExactError if they are unusual."""

from collections.abc import Sequence
from typing import Any

from flakemill.tokenizers._native.normalizer import Normalizer
from flakemill.tokenizers._native.tables import NotExactError
from flakemill.tokenizers.engines import decoding
from flakemill.tokenizers.engines.added import AddedToken
from flakemill.tokenizers.engines.subword import Splitting
from flakemill.tokenizers.files.common_parts import steps_of
from flakemill.tokenizers.files.spec import Spec
from flakemill.tokenizers.normalizing import charsmap, rules
from flakemill.tokenizers.normalizing.spacing import METASPACE, Spacing


def _replace(kind: str, old: str, new: str) -> Spec:
    return {"type": "Replace", "pattern": {kind: old}, "content": new}


# SentencePiece's steps for spaces, in the one order that we run, and the fields of Spacing that each sets.
SPACE_STEPS: list[tuple[Spec, dict[str, Any]]] = [
    *(
        (
            {"type": "Strip", "strip_left": left, "strip_right": right},
            {"strip_left": left, "strip_right": right},
        )
        for left, right in [(True, True), (True, False), (False, True)]
    ),
    *((_replace("Regex", " {2,}", new), {"collapse": new}) for new in (" ", METASPACE)),
    ({"type": "Prepend", "prepend": METASPACE}, {"prepend": True}),
    (_replace("String", " ", METASPACE), {"replace": True}),
]
# Gemma's, which finds nothing, as its normaliser has replaced every space.
IDLE_SPLIT = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
BYTE_DECODERS = [_replace("String", METASPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
STRIP_DECODER = {"type": "Strip", "content": " ", "start": 1, "stop": 0}


def bert_splitting(spec: Spec) -> Splitting:
    match steps_of(spec, "normalizer"), steps_of(spec, "pre_tokenizer"):
        case [
            {
                "type": "BertNormalizer",
                "clean_text": True,
                "handle_chinese_chars": bool(chinese),
                "strip_accents": bool() | None as strip,
                "lowercase": bool(lowercase),
            }
        ], [{"type": "BertPreTokenizer"}]:
            strip = lowercase if strip is None else strip
            return Splitting("bert", rules.bert(chinese=chinese, strip_accents=strip, lowercase=lowercase))
    raise NotExactError


def _normalizing(steps: list[Spec]) -> tuple[Normalizer | None, Spacing]:
    normalizer, spacing = None, Spacing()
    match steps:
        case [{"type": "Precompiled", "precompiled_charsmap": str(encoded)}, *steps]:
            normalizer = charsmap.precompiled(encoded)
    for step, fields in SPACE_STEPS:
        if steps[:1] == [step] and not any(getattr(spacing, name) for name in fields):
            steps, spacing = steps[1:], spacing._replace(**fields)
    if steps:
        raise NotExactError
    return normalizer, spacing


def _metaspace(step: Spec) -> tuple[str, bool]:
    """Its prefix rule, and whether it splits."""
    match {"prepend_scheme": "always", "split": True} | step:
        case {
            "type": "Metaspace",
            "replacement": "▁",
            "prepend_scheme": "always" | "first" | "never" as scheme,
            "split": bool(split),
        } if step.get("add_prefix_space") in (None, True) or scheme == "never":
            return scheme, split
    raise NotExactError


def metaspace_splitting(spec: Spec, added: Sequence[AddedToken]) -> Splitting:
    normalizer, spacing = _normalizing(steps_of(spec, "normalizer"))
    steps = steps_of(spec, "pre_tokenizer")
    if spacing.replace and steps in ([], [IDLE_SPLIT]):
        return Splitting("unsplit", normalizer, spacing)
    drop_white = steps[:1] == [{"type": "WhitespaceSplit"}]
    if len(steps) != 1 + drop_white:
        raise NotExactError
    scheme, split = _metaspace(steps[-1])
    if drop_white and (scheme != "always" or not split or METASPACE in spacing.normalize("a  b")):
        raise NotExactError
    # "first" goes by offsets in the original text, which these can move.
    shifts = spacing.strip_left or (
        (normalizer or spacing.prepend) and any(token.normalized for token in added)
    )
    if scheme == "first" and shifts:
        raise NotExactError
    spacing = spacing._replace(
        drop_white=drop_white, mark_first=scheme != "never", mark_later=scheme == "always"
    )
    return Splitting("metaspace" if split else "unsplit", normalizer, spacing)


def decoding_of(spec: Spec) -> decoding.Decoding:
    if spec.get("decoder") is None:
        return decoding.by_spaces()
    match steps_of(spec, "decoder"):
        case [{"type": "WordPiece", "prefix": str(prefix), "cleanup": bool(cleanup)}]:
            return decoding.word_piece(prefix, cleanup)
        case [step]:
            return decoding.metaspace(prepends=_metaspace(step)[0] != "never")
        case steps if steps in (BYTE_DECODERS, [*BYTE_DECODERS, STRIP_DECODER]):
            return decoding.byte_fallback(strips_space=STRIP_DECODER in steps)
    raise NotExactError

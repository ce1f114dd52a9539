"""How two tokenizers differ."""

from typing import Any

from flakemill.tokenizers import BaseTokenizer
from flakemill.tokenizers.inspection import description, token_bytes

_EXAMPLES = 8


def _ids_by_name(spec: dict[str, Any]) -> dict[str, int]:
    vocab = spec["model"].get("vocab", {})
    # A Unigram model lists pairs of a token and its score.
    ids = vocab if isinstance(vocab, dict) else {entry[0]: id_ for id_, entry in enumerate(vocab)}
    return ids | {token["content"]: token["id"] for token in spec.get("added_tokens") or []}


def _only_in(tokenizer: BaseTokenizer, own: dict[str, int], other: dict[str, int]) -> dict[str, Any]:
    ids = sorted(id_ for name, id_ in own.items() if name not in other)
    examples = [token_bytes(tokenizer, id_).decode(errors="backslashreplace") for id_ in ids[:_EXAMPLES]]
    return {"count": len(ids), "examples": examples}


def compare_tokenizers(a: BaseTokenizer, b: BaseTokenizer) -> dict[str, Any] | None:
    if a.fingerprint == b.fingerprint:
        return None
    first, second = description(a), description(b)
    left, right = _ids_by_name(first), _ids_by_name(second)
    return {
        "size": {"a": a.vocab_size, "b": b.vocab_size},
        "only_in_a": _only_in(a, left, right),
        "only_in_b": _only_in(b, right, left),
        "renumbered": sum(right.get(name, id_) != id_ for name, id_ in left.items()),
        "settings": sorted(
            key
            for key in first | second
            if key not in ("model", "vocab") and first.get(key) != second.get(key)
        ),
    }

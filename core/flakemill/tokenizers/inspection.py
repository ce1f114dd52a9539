"""What reports and comparisons may ask of a tokenizer, beyond its public methods."""

from typing import Any

from flakemill.tokenizers.base import BaseTokenizer


def token_bytes(tokenizer: BaseTokenizer, id_: int) -> bytes:
    return tokenizer._token_bytes(id_)


def description(tokenizer: BaseTokenizer) -> dict[str, Any]:
    """Its tokenizer.json, with the model's entries and those of its configuration at the top too."""
    spec = tokenizer._spec()
    return {**spec, **spec["model"], **tokenizer._settings._asdict()}

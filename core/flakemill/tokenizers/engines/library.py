"""Models that our core does not run go to Hugging Face's `tokenizers`, version 0.2x or 1.x."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import tokenizers

from flakemill.errors import FormatError, InvalidValueError, OutOfRangeError
from flakemill.tokenizers._native.alphabet import unspell
from flakemill.tokenizers.engines.added import AddedToken, Span, aliases_for, with_aliases
from flakemill.tokenizers.engines.inputs import checked_ids, each_text
from flakemill.tokenizers.engines.interface import Batch, Rows, Spec
from flakemill.tokenizers.engines.named_pieces import NamedPieces, merged_name
from flakemill.tokenizers.engines.rows import flatten

# The library cannot be interrupted, and its results are bulky, so it gets this much text at a time.
CHARACTERS_AT_ONCE = 1 << 18
COST_OF_A_TEXT = 32


class LibraryEngine(NamedPieces):
    """Runs the file as it is for `allow_special`, and a copy whose special tokens have aliases otherwise.

    The library's own `encode_special_tokens` is not enough: T5's model, for one, then finds `</s>` itself.
    """

    name = "tokenizers"

    def __init__(self, spec: Spec, added: Sequence[AddedToken]) -> None:
        self._spec = {**spec, "post_processor": None}
        self._whole = _compile(self._spec)
        self._ids: dict[str, int] = self._whole.get_vocab(with_added_tokens=True)
        if not self._ids:
            raise FormatError("its vocabulary is empty")
        # The library may number added tokens otherwise than the file does.
        added = [replace(token, id=self._ids[token.content]) for token in added if token.content in self._ids]
        super().__init__(added, len(self._ids), max(self._ids.values()) + 1)
        self._prefix = spec["model"].get("continuing_subword_prefix") or ""
        self._byte_level = '"ByteLevel"' in json.dumps(spec.get("decoder"))
        # A special token of one character that the model has too is that character's only id, and must stay.
        self._aliases = aliases_for(
            name for name in self.special.tokens if len(name) > 1 or name not in _model_names(spec["model"])
        )

    @cached_property
    def _plain(self) -> Any:
        return _compile(_renamed(self._spec, self._aliases)) if self._aliases else self._whole

    def encode(self, text: str, allow_special: bool) -> list[int]:
        return self._encode_all([text], allow_special, threads=1)[0]

    def encode_prompt(self, text: str, written: Sequence[Span]) -> list[int]:
        # In one piece, since some models treat the start of a text unlike what follows a special token.
        return self.encode(with_aliases(text, self.special.matches_at(text, written), self._aliases), False)

    def encode_batch(self, batch: Batch) -> Rows:
        def rows() -> Iterator[list[int]]:
            for texts in _chunks(each_text(batch.texts)):
                usual = self._encode_all(texts, batch.allow_special, batch.threads)
                for ids, special in zip(usual, map(batch.careful, texts), strict=True):
                    yield batch.frame.around(ids) if special is None else special

        return flatten(rows(), self.id_limit)

    def _encode_all(self, texts: list[str], allow_special: bool, threads: int) -> list[list[int]]:
        tokenizer = self._whole if allow_special else self._plain
        with _failing_as(InvalidValueError, "cannot encode a text with this model"):
            if threads == 1 or _pool_process() != os.getpid():
                return [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
            encode = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
            return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]

    def decode(self, ids: Iterable[int], skip_special: bool) -> str:
        ids = checked_ids(ids, self.id_limit)
        if self.size < self.id_limit:  # the library would silently leave out an id that is in a gap
            for id_ in ids:
                self.token_name(id_)
        with _failing_as(InvalidValueError, "cannot decode these ids"):
            return str(self._whole.decode(ids, skip_special_tokens=skip_special))

    def token_id(self, name: str) -> int | None:
        return self._ids.get(name)

    def token_name(self, id_: int) -> str:
        if (name := self._whole.id_to_token(id_)) is None:
            raise OutOfRangeError(f"the vocabulary has no token with the id {id_}")
        return str(name)

    def token_bytes(self, id_: int) -> bytes:
        name = self.token_name(id_)
        if self._byte_level and name not in self.added.tokens:
            return unspell(name) or name.encode()
        return super().token_bytes(id_)


@cache
def _pool_process() -> int:
    """The process that first used the library's threads. They are gone in its forks, which would hang."""
    return os.getpid()


@contextmanager
def _failing_as(kind: type[Exception], what: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # a panic in Rust is no Exception
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise kind(f"tokenizers {tokenizers.__version__} {what}: {error}") from error


def _compile(spec: Spec) -> Any:
    newer = spec.get("version") == "2.0" and not hasattr(tokenizers.Tokenizer, "compile")
    with _failing_as(FormatError, "is too old for this file, which needs 1.0" if newer else "refuses it"):
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _model_names(model: Spec) -> Iterable[str]:
    vocab = model["vocab"]
    return vocab if isinstance(vocab, dict) else (entry[0] for entry in vocab)


def _renamed(spec: Spec, aliases: dict[str, str]) -> Spec:
    def rename(name: str) -> str:
        return aliases.get(name, name)

    model = dict(spec["model"])
    if isinstance(model["vocab"], dict):
        model["vocab"] = {rename(name): id_ for name, id_ in model["vocab"].items()}
    else:
        model["vocab"] = [[rename(name), score] for name, score in model["vocab"]]
    if "merges" in model:
        model["merges"] = [
            m for m in model["merges"] if aliases.keys().isdisjoint([*m, merged_name(model, *m)])
        ]
    if "unk_token" in model:
        model["unk_token"] = rename(model["unk_token"])
    added = [{**entry, "content": rename(entry["content"])} for entry in spec["added_tokens"]]
    rest = {key: value for key, value in spec.items() if key != "role_to_token"}
    return {**rest, "model": model, "added_tokens": added}


def _chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += len(text) + COST_OF_A_TEXT
        if size >= CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk

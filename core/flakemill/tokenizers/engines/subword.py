"""WordPiece, Unigram and SentencePiece's BPE on our own encoder."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from flakemill.tokenizers._native.encoder import Encoder
from flakemill.tokenizers._native.merges import Merges
from flakemill.tokenizers._native.normalizer import Normalizer
from flakemill.tokenizers._native.pieces import Pieces
from flakemill.tokenizers.engines.added import AddedToken, Finder, Span, aliases_for, with_aliases
from flakemill.tokenizers.engines.decoding import Decoding, with_broken_bytes
from flakemill.tokenizers.engines.named_pieces import NamedPieces
from flakemill.tokenizers.engines.staged import Finders, Parts, StagedEngine
from flakemill.tokenizers.normalizing.spacing import Spacing


class Model(NamedTuple):
    names: list[str]  # by id
    build: Callable[[Collection[int]], Merges | Pieces]  # from the ids that no text may lead to
    prefix: str = ""
    joined: bytes = b""  # the ASCII characters that it can join to a space after them


class Splitting(NamedTuple):
    pattern: str
    normalizer: Normalizer | None
    spacing: Spacing | None = None


class SubwordEngine(NamedPieces, StagedEngine):
    """Its usual model lacks the special tokens, which T5's, for one, would otherwise find in text."""

    def __init__(
        self, model: Model, splitting: Splitting, decoding: Decoding, added: Sequence[AddedToken]
    ) -> None:
        self._names = model.names + [token.content for token in added if token.id >= len(model.names)]
        super().__init__(added, len(self._names), splitting.normalizer, splitting.spacing)
        self._model, self._pattern, self._decoding, self._prefix = (
            model,
            splitting.pattern,
            decoding,
            model.prefix,
        )
        # The library decodes a token that is looked for in normalised text as it looks there, and if that
        # changes a special token, does not skip it.
        self._written = list(self._names)
        for content, token in self._finders[True][1].tokens.items():
            self._written[token.id] = content
        self._skipped = frozenset(
            id_ for id_ in self.special_ids if self._written[id_] in self.special.tokens
        )
        self._spellings = list(map(decoding.later, self._written))
        self._hidden = {
            token.id: token.content for token in added if token.special and token.id < len(model.names)
        }
        self._encoder = self._new_encoder(self._hidden)
        self.encode_ordinary = self._encoder.encode_ordinary  # type: ignore[method-assign]

    def _new_encoder(self, hidden: Collection[int]) -> Encoder:
        stages = self._stages(watched=self._hidden.values(), joined=self._model.joined)
        model = self._model.build(hidden)
        return Encoder(self._spellings, model, pattern=self._pattern, special=self._skipped, **stages)

    @cached_property
    def _whole(self) -> Encoder:
        return self._new_encoder(())

    @cached_property
    def _hidden_signs(self) -> Finder:
        return Finder(
            AddedToken(0, sign) for content in self._hidden.values() for sign in self._signs(content)
        )

    def _encoder_for(self, parts: Parts, allow_special: bool) -> Encoder:
        """Where the normaliser spells a special token, the library's model may find it."""
        if allow_special and any(isinstance(part, str) and self._hidden_signs.first(part) for part in parts):
            return self._whole
        return self._encoder

    @cached_property
    def _prompt_finders(self) -> tuple[dict[str, str], Finders]:
        aliases = aliases_for(self.special.tokens)
        tokens = [replace(token, content=aliases[name]) for name, token in self.special.tokens.items()]
        early, late = self._two_finders(self._ordinary + tokens)
        # Llama 2's normaliser starts each such token with a metaspace, but a template need not.
        return aliases, (
            early,
            Finder([*(token for token in tokens if token.normalized), *late.tokens.values()]),
        )

    def encode_prompt(self, text: str, written: Sequence[Span]) -> list[int]:
        # In one piece, since the start of a text may be treated unlike what follows a special token.
        aliases, finders = self._prompt_finders
        disguised = with_aliases(text, self.special.matches_at(text, written), aliases)
        return self._ids(self._parts(disguised, finders), self._encoder)

    def decode(self, ids: Iterable[int], skip_special: bool) -> str:
        if isinstance(ids, Iterator):
            ids = list(ids)
        data = self._encoder.decode_bytes(ids, skip_special)
        kept = (id_ for id_ in map(int, ids) if not (skip_special and id_ in self._skipped))
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = with_broken_bytes((self._written[id_] for id_ in kept), self._decoding.later)
        if self._decoding.first and (first := next(kept, None)) is not None:
            return self._decoding.first(self._written[first]) + text[len(self._spellings[first].decode()) :]
        return text.removeprefix(" ") if self._decoding.strips_space else text

    @cached_property
    def _ids_by_name(self) -> dict[str, int]:
        return {name: id_ for id_, name in enumerate(self._names)}

    def token_id(self, name: str) -> int | None:
        return self.added.tokens[name].id if name in self.added.tokens else self._ids_by_name.get(name)

    def token_name(self, id_: int) -> str:
        return self._names[id_]

"""Byte-level BPE on our own encoder, with Hugging Face's added tokens and NFC around it."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from flakemill._arguments import checked_ids
from flakemill.tokenizers.engines import backend, nfc
from flakemill.tokenizers.engines.added import AddedToken, Finder, cut
from flakemill.tokenizers.engines.alphabet import spell, unspell
from flakemill.tokenizers.engines.interface import Batch, Engine, Rows


class ByteLevelEngine(Engine):
    """`tokens` has the bytes of every id. `hidden` are the ids that are no part of the BPE model."""

    name = "core" if backend.HAS_C_BACKEND else "reference"

    def __init__(
        self,
        tokens: Sequence[bytes],
        merges: Sequence[tuple[int, int, int]] | NDArray[Any],
        added: Sequence[AddedToken],
        *,
        pattern: str,
        hidden: Iterable[int] = (),
        prefix_space: bool = False,
        ignore_merges: bool = False,
        normalize: bool = False,
    ) -> None:
        super().__init__(added, len(tokens), len(tokens))
        self._tokens, self._normalize = tokens, normalize
        self._hidden = self.special_ids.union(hidden)
        ordinary = [token for token in added if not token.special]
        self._stages = {True: self._two_stages(added), False: self._two_stages(ordinary)}
        self._encoder = backend.encoder_class()(
            tokens,
            merges,
            pattern=pattern,
            special=self._hidden,
            prefix_space=prefix_space,
            ignore_merges=ignore_merges,
            watch=[content.encode() for finder in self._stages[True] for content in finder.tokens],
            watch_chars=nfc.MARKS if normalize else (),
        )
        # The encoder's own methods, so that a short call passes through no Python of ours here.
        self.encode_ordinary = self._encoder.encode_ordinary  # type: ignore[method-assign]
        if self._hidden == self.special_ids:
            self.decode = self._encoder.decode  # type: ignore[method-assign]

    def _two_stages(self, added: Sequence[AddedToken]) -> tuple[Finder, Finder]:
        """Finders for the text as it is, and for the pieces that are left, once they are normalised."""
        late = (token._replace(content=self._normal(token.content)) for token in added if token.normalized)
        return Finder(token for token in added if not token.normalized), Finder(late)

    def _normal(self, text: str) -> str:
        return nfc.normalize(text) if self._normalize else text

    def _parts(self, text: str, allow_special: bool) -> list[str | int]:
        early, late = self._stages[allow_special]
        parts: list[str | int] = []
        for part in cut(text, early.matches(text)):
            if isinstance(part, int):
                parts.append(part)
            else:
                normal = self._normal(part)
                parts += cut(normal, late.matches(normal))
        return parts

    def _ids(self, parts: list[str | int]) -> list[int]:
        ids: list[int] = []
        for part in parts:
            ids += self._encoder.encode(part) if isinstance(part, str) else [part]
        return ids

    def encode(self, text: str, allow_special: bool) -> list[int]:
        return self._ids(self._parts(text, allow_special))

    def encode_batch(self, batch: Batch) -> Rows:
        def careful(text: str) -> list[int] | None:
            if (ids := batch.careful(text)) is not None:
                return ids
            parts = self._parts(text, batch.allow_special)
            return None if parts == [text] else batch.frame.around(self._ids(parts))

        before, after = batch.frame
        return self._encoder.encode_batch(
            batch.texts, batch.threads, before=before, after=after, careful=careful
        )

    def decode(self, ids: Iterable[int], skip_special: bool) -> str:
        if skip_special:
            ids = [id_ for id_ in checked_ids(ids, self.id_limit) if id_ not in self.special_ids]
        return self._encoder.decode(ids)

    def token_id(self, name: str) -> int | None:
        if name in self.added.tokens:
            return self.added.tokens[name].id
        wanted = unspell(name) or name.encode()
        return next((id_ for id_, token in enumerate(self._tokens) if token == wanted), None)

    def token_name(self, id_: int) -> str:
        return self._tokens[id_].decode() if id_ in self._hidden else spell(self._tokens[id_])

    def token_bytes(self, id_: int) -> bytes:
        return self._tokens[id_]

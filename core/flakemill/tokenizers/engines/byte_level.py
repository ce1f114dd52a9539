"""Byte-level BPE on our own encoder."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from flakemill.tokenizers._native.alphabet import spell, unspell
from flakemill.tokenizers._native.encoder import Encoder
from flakemill.tokenizers.engines.added import AddedToken
from flakemill.tokenizers.engines.inputs import checked_ids
from flakemill.tokenizers.engines.staged import StagedEngine
from flakemill.tokenizers.normalizing.rules import nfc


class ByteLevelEngine(StagedEngine):
    """`tokens` has the bytes of every id. `hidden` are the ids that are no part of the BPE model."""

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
        super().__init__(added, len(tokens), nfc() if normalize else None)
        self._tokens = tokens
        self._hidden = self.special_ids.union(hidden)
        self._encoder = Encoder(
            tokens,
            merges,
            pattern=pattern,
            special=self._hidden,
            prefix_space=prefix_space,
            ignore_merges=ignore_merges,
            **self._stages(finds_added=not prefix_space),  # each part between them would need the space
        )
        # The encoder's own methods, so that a short call passes through no Python of ours here.
        self.encode_ordinary = self._encoder.encode_ordinary  # type: ignore[method-assign]
        if self._hidden == self.special_ids:
            self.decode = self._encoder.decode  # type: ignore[method-assign]

    def decode(self, ids: Iterable[int], skip_special: bool) -> str:
        if skip_special:
            ids = [id_ for id_ in checked_ids(ids, self.id_limit) if id_ not in self.special_ids]
        return self._encoder.decode(ids)

    def token_id(self, name: str) -> int | None:
        if name in self.added.tokens:
            return self.added.tokens[name].id
        return self._ids_by_bytes.get(unspell(name) or name.encode())

    @cached_property
    def _ids_by_bytes(self) -> dict[bytes, int]:
        return {token: id_ for id_, token in reversed(list(enumerate(self._tokens)))}

    def token_name(self, id_: int) -> str:
        return self._tokens[id_].decode() if id_ in self._hidden else spell(self._tokens[id_])

    def token_bytes(self, id_: int) -> bytes:
        return self._tokens[id_]

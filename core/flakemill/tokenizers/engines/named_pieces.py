"""Vocabularies whose tokens are spelt as text, with marks for spaces, bytes and the insides of words."""

import re

from flakemill.tokenizers.engines.interface import Engine, Spec
from flakemill.tokenizers.normalizing.spacing import METASPACE


def merged_name(model: Spec, left: str, right: str) -> str:
    return left + right[len(model.get("continuing_subword_prefix") or "") :]


class NamedPieces(Engine):
    _prefix: str  # of WordPiece's tokens inside a word

    def token_bytes(self, id_: int) -> bytes:
        name = self.token_name(id_)
        if name in self.added.tokens:
            return name.encode()
        if byte := re.fullmatch("<0x([0-9A-F]{2})>", name):
            return bytes.fromhex(byte[1])
        if self._prefix:
            return (name.removeprefix(self._prefix) if name.startswith(self._prefix) else f" {name}").encode()
        return name.replace(METASPACE, " ").encode()

    def width(self, id_: int) -> int:
        return max(1, len(self.token_name(id_).removeprefix(self._prefix)))

"""What all our own engines share: Hugging Face's added tokens, around the stages of the encoder."""

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from flakemill.tokenizers._native.encoder import Encoder
from flakemill.tokenizers._native.normalizer import Normalizer
from flakemill.tokenizers._native.tables import NotExactError
from flakemill.tokenizers.engines.added import AddedToken, Finder, cut
from flakemill.tokenizers.engines.interface import Batch, Engine, Rows
from flakemill.tokenizers.normalizing.spacing import METASPACE, Spacing

Parts = list[str | int]
Finders = tuple[Finder, Finder]

# A long text may be cut between one of these and a space: no normaliser changes them.
CUT_AFTER = (string.ascii_lowercase + string.digits + string.punctuation).encode()


class StagedEngine(Engine):
    """The encoder runs whole texts, and hands back those that may spell a token that it does not look for.

    Those are cut here, at the tokens, and it encodes the parts. A subclass sets `_encoder`.
    """

    name = "core"

    _encoder: Encoder

    def __init__(
        self,
        added: Sequence[AddedToken],
        size: int,
        normalizer: Normalizer | None = None,
        spacing: Spacing | None = None,
    ) -> None:
        super().__init__(added, size, size)
        self._normalizer, self._spacing = normalizer, spacing
        self._ordinary = [token for token in added if not token.special]
        self._finders = {True: self._two_finders(added), False: self._two_finders(self._ordinary)}
        if len(self._finders[True][1].tokens) < sum(token.normalized for token in added):
            raise NotExactError  # the normaliser makes two tokens the same, or one empty

    def _two_finders(self, added: Sequence[AddedToken]) -> Finders:
        """For the text as it is, and for the parts that are left, once they are normalised."""
        late = (replace(token, content=self._normal(token.content)) for token in added if token.normalized)
        return Finder(token for token in added if not token.normalized), Finder(late)

    def _normal(self, text: str) -> str:
        text = self._normalizer(text) if self._normalizer else text
        return self._spacing.normalize(text) if self._spacing else text

    def _stages(
        self, *, finds_added: bool = True, watched: Iterable[str] = (), joined: bytes | None = None
    ) -> dict[str, Any]:
        """The encoder's options. `joined` has the characters that the model can join to a later space."""
        early, late = self._finders[True]
        plain = (
            token for token in early.tokens.values() if not (token.special or token.lstrip or token.rstrip)
        )
        added = {token.content.encode(): token.id for token in plain} if finds_added else {}
        if added or self._normalizer or joined is not None:
            inside = b"".join(re.findall(rb"[!-~](?= )", b" ".join([*added, b""])))
            cut_after = CUT_AFTER.translate(None, inside + (joined or b""))
        else:
            cut_after = None
        return {
            "added": added,
            "normalizer": self._normalizer,
            "spacing": self._spacing,
            "watch": {content.encode() for content in early.tokens} - added.keys(),
            "watch_normal": [
                sign.encode() for content in [*late.tokens, *watched] for sign in self._signs(content)
            ],
            "cut_after": cut_after,
        }

    def _signs(self, content: str) -> list[str]:
        """A text that comes to hold `content` has one of these before its spaces are dealt with."""
        if self._spacing is None:
            return [content]
        longest = max(re.split(f"[ {METASPACE}]", content), key=len)
        if not longest and self._spacing.prepend and len(content) == 1:
            raise NotExactError  # every text holds it
        return [longest] if longest else [" ", METASPACE]

    def _parts(self, text: str, finders: Finders) -> Parts:
        early, late = finders
        parts: Parts = []
        for part in cut(text, early.matches(text)):
            if isinstance(part, int):
                parts.append(part)
            else:
                normal = self._normal(part)
                parts += cut(normal, late.matches(normal))
        return parts

    def _encoder_for(self, parts: Parts, allow_special: bool) -> Encoder:
        return self._encoder

    def _ids(self, parts: Parts, encoder: Encoder) -> list[int]:
        ids: list[int] = []
        for index, part in enumerate(parts):
            ids += encoder.encode_normal(part, index == 0) if isinstance(part, str) else [part]
        return ids

    def encode(self, text: str, allow_special: bool) -> list[int]:
        parts = self._parts(text, self._finders[allow_special])
        return self._ids(parts, self._encoder_for(parts, allow_special))

    def encode_batch(self, batch: Batch) -> Rows:
        def careful(text: str) -> list[int] | None:
            if (ids := batch.careful(text)) is not None:
                return ids
            parts = self._parts(text, self._finders[batch.allow_special])
            encoder = self._encoder_for(parts, batch.allow_special)
            if encoder is self._encoder and all(isinstance(part, str) for part in parts):
                return None
            return batch.frame.around(self._ids(parts, encoder))

        before, after = batch.frame
        return self._encoder.encode_batch(
            batch.texts, batch.threads, before=before, after=after, careful=careful
        )

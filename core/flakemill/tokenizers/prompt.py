"""The string that `apply_chat_template` returns. Stored pickles name this module."""

from collections.abc import Iterable

from flakemill.tokenizers.engines.added import Span


class Prompt(str):
    """A string that remembers where its template wrote special tokens. `+` keeps that knowledge.

    Any other operation gives a plain `str`, all of which is text.
    """

    written: tuple[Span, ...] = ()

    @classmethod
    def of(cls, text: str, written: Iterable[Span]) -> "Prompt":
        prompt = cls(text)
        prompt.written = tuple(written)
        return prompt

    def __add__(self, other: str) -> "Prompt":
        return _joined(self, other) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: str) -> "Prompt":
        return _joined(other, self) if isinstance(other, str) else NotImplemented


def _joined(left: str, right: str) -> Prompt:
    first, second = (text.written if isinstance(text, Prompt) else () for text in (left, right))
    return Prompt.of(str.__add__(left, right), [*first, *((a + len(left), b + len(left)) for a, b in second)])

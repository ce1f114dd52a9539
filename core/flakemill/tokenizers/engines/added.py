"""Added tokens: those that are looked for in the text before a model sees it. Special tokens are some."""

import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from flakemill.tokenizers.normalizing.spacing import SPACES

Span = tuple[int, int]


@dataclass(frozen=True)
class AddedToken:
    id: int
    content: str
    special: bool = False
    normalized: bool = False  # looked for after the text is normalised
    lstrip: bool = False  # swallows the whitespace before it
    rstrip: bool = False
    single_word: bool = False


Match = tuple[int, int, AddedToken]


def numbered(special_tokens: Sequence[str]) -> list[AddedToken]:
    return [AddedToken(id_, content, special=True) for id_, content in enumerate(special_tokens)]


class Finder:
    """Finds tokens as Hugging Face does: the leftmost, and of those the longest."""

    def __init__(self, tokens: Iterable[AddedToken]) -> None:
        self.tokens = {token.content: token for token in tokens if token.content}

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self.tokens, key=len, reverse=True))) or "(?!)")

    def first(self, text: str) -> str | None:
        match = self.regex.search(text) if self.tokens else None
        return match[0] if match else None

    def matches(self, text: str) -> Iterator[Match]:
        for match in self.regex.finditer(text) if self.tokens else ():
            yield match.start(), match.end(), self.tokens[match[0]]

    def matches_at(self, text: str, spans: Iterable[Span]) -> Iterator[Match]:
        for start, stop in spans:
            if token := self.tokens.get(text[start:stop]):
                yield start, stop, token


def aliases_for(contents: Iterable[str]) -> dict[str, str]:
    """Random, so that no text spells one; no id depends on them. Normalisers leave digits alone."""
    return {content: f"<{secrets.randbits(128):040}>" for content in contents}


def with_aliases(text: str, matches: Iterable[Match], aliases: Mapping[str, str]) -> str:
    parts, done = [], 0
    for start, stop, token in matches:
        parts += [text[done:start], aliases.get(token.content, token.content)]
        done = stop
    return "".join(parts) + text[done:]


def cut(text: str, matches: Iterable[Match]) -> Iterator[str | int]:
    """The id of each match, and the pieces of text around them that are not empty."""
    done, strip = 0, ""
    for start, stop, token in matches:
        if piece := text[done:start].lstrip(strip).rstrip(SPACES if token.lstrip else ""):
            yield piece
        yield token.id
        done, strip = stop, SPACES if token.rstrip else ""
    if piece := text[done:].lstrip(strip):
        yield piece

"""Hugging Face's decoders for WordPiece and SentencePiece. Each writes a token on its own, bar the first."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import NamedTuple

from flakemill.tokenizers.normalizing.spacing import METASPACE

BYTE_NAME = re.compile("<0x([0-9A-Fa-f+][0-9A-Fa-f])>")
# WordPiece's `cleanup`, in its order.
TIDIED = {" .": ".", " ?": "?", " !": "!", " ,": ",", " ' ": "'", " n't": "n't", " 'm": "'m"}
TIDIED |= {" do not": " don't", " 's": "'s", " 've": "'ve", " 're": "'re"}
UNTIDY = re.compile("|".join(map(re.escape, TIDIED)))


class Decoding(NamedTuple):
    later: Callable[[str], bytes]
    first: Callable[[str], str] | None = None  # None if the first token is written like any other
    strips_space: bool = False


def by_spaces() -> Decoding:
    return Decoding(lambda name: f" {name}".encode(), str)


def word_piece(prefix: str, cleanup: bool) -> Decoding:
    def tidy(text: str) -> str:
        for old, new in TIDIED.items() if cleanup and UNTIDY.search(text) else ():
            text = text.replace(old, new)
        return text

    return Decoding(
        lambda name: tidy(name[len(prefix) :] if name.startswith(prefix) else f" {name}").encode(), tidy
    )


def metaspace(prepends: bool) -> Decoding:
    return Decoding(_with_spaces, partial(re.sub, METASPACE, "") if prepends else None)


def byte_fallback(strips_space: bool) -> Decoding:
    def later(name: str) -> bytes:
        byte = BYTE_NAME.fullmatch(name)
        return bytes([int(byte[1], 16)]) if byte else _with_spaces(name)

    return Decoding(later, None, strips_space)


def _with_spaces(name: str) -> bytes:
    return name.replace(METASPACE, " ").encode()


def with_broken_bytes(names: Iterable[str], later: Callable[[str], bytes]) -> str:
    """Where a run of byte tokens is not UTF-8, each of them becomes U+FFFD."""
    parts = []
    for _, run in groupby(names, lambda name: bool(BYTE_NAME.fullmatch(name))):
        data = b"".join(map(later, run))
        try:
            parts.append(data.decode())
        except UnicodeDecodeError:
            parts.append("\ufffd" * len(data))
    return "".join(parts)

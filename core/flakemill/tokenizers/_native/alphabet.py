"""Byte-level BPE's alphabet: tokenizer.json spells each byte as one visible character."""

import codecs

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]

# The bytes in the order of their characters. Hugging Face numbers them so, which decides ties in training.
BYTE_TOKENS = [bytes([byte]) for byte in _VISIBLE + _HIDDEN]

_CHARACTERS = "".join(chr(256 + _HIDDEN.index(byte) if byte in _HIDDEN else byte) for byte in range(256))
_BYTES = {ord(character): byte for byte, character in enumerate(_CHARACTERS)}


def spell(token: bytes) -> str:
    return codecs.charmap_decode(token, "strict", _CHARACTERS)[0]


def unspell(spelling: str) -> bytes | None:
    """The bytes that a vocabulary entry stands for, or None if it is not written in this alphabet."""
    try:
        return codecs.charmap_encode(spelling, "strict", _BYTES)[0]
    except UnicodeEncodeError:
        return None

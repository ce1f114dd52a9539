"""Writes a small precompiled character map in SentencePiece's format, to probe the library and to test."""

import struct
from collections.abc import Mapping

HAS_VALUE, IS_VALUE, OFFSET_SHIFT = 1 << 8, 1 << 31, 10


def compile_charsmap(replacements: Mapping[str, str]) -> bytes:
    """A double array in which each node has a block of 256 units to itself, and then the replacements."""
    keys = {key.encode(): value.encode() for key, value in replacements.items()}
    prefixes = sorted({b""} | {key[: size + 1] for key in keys for size in range(len(key))})
    blocks = {prefix: 256 * number for number, prefix in enumerate(prefixes, 1)}
    units, pool = [0] * 256 * (len(blocks) + 1), b""
    for prefix, block in blocks.items():
        at, label = (blocks[prefix[:-1]] ^ prefix[-1], prefix[-1]) if prefix else (0, 0)
        units[at] = (at ^ block) << OFFSET_SHIFT | HAS_VALUE * (prefix in keys) | label
        if prefix in keys:
            units[block] = IS_VALUE | len(pool)
            pool += keys[prefix] + b"\0"
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + pool

"""The hash that Nix gives a file or a tree: the SHA-256 of its Nix archive (NAR)."""

import base64
import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from flakemill._files import StrPath
from flakemill.errors import InvalidValueError

_CHUNK = 1 << 20
_BASE32 = "0123456789abcdfghijklmnpqrsvwxyz"


def nar_hash(path: StrPath, *, follow_links: bool = False, replaced: Mapping[Path, bytes] = {}) -> str:
    """What `nix hash path` prints. Files are read in pieces.

    With `follow_links`, a link counts as a plain copy of what it names, not executable.
    The files in `replaced` count as holding those bytes.
    """
    digest = hashlib.sha256(_fields(b"nix-archive-1"))
    for piece in _node(Path(path), follow_links, replaced):
        digest.update(piece)
    return sri(digest.hexdigest())


def sri(sha256: str) -> str:
    """A SHA-256 in Nix's `sha256-…` notation, given that, hex digits or Nix's own base 32."""
    if not sha256 or sha256.startswith("sha256-"):
        return sha256
    digits = sha256.removeprefix("sha256:")
    if len(digits) == 52:
        number = sum(_BASE32.index(digit) << 5 * place for place, digit in enumerate(reversed(digits)))
        digest = number.to_bytes(32, "little")
    else:
        digest = bytes.fromhex(digits)
    return "sha256-" + base64.b64encode(digest).decode()


def _fields(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(8, "little") + value + bytes(-len(value) % 8) for value in values)


def _node(path: Path, follow_links: bool, replaced: Mapping[Path, bytes]) -> Iterator[bytes]:
    status = path.stat(follow_symlinks=follow_links)
    yield _fields(b"(", b"type")
    if stat.S_ISDIR(status.st_mode):
        yield _fields(b"directory")
        for name in sorted(os.fsencode(child.name) for child in path.iterdir()):
            yield _fields(b"entry", b"(", b"name", name, b"node")
            yield from _node(path / os.fsdecode(name), follow_links, replaced)
            yield _fields(b")")
    elif stat.S_ISLNK(status.st_mode):
        # Path.readlink would tidy the target, and so change the hash.
        yield _fields(b"symlink", b"target", os.readlink(os.fsencode(path)))  # noqa: PTH115
    elif path in replaced:
        yield _fields(b"regular", b"contents", replaced[path])
    elif stat.S_ISREG(status.st_mode):
        yield _fields(b"regular")
        if status.st_mode & stat.S_IXUSR and not path.is_symlink():
            yield _fields(b"executable", b"")
        yield _fields(b"contents") + status.st_size.to_bytes(8, "little")
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                yield chunk
        yield bytes(-status.st_size % 8)
    else:
        raise InvalidValueError(f"{path} is not a file, a folder or a link, so Nix cannot store it.")
    yield _fields(b")")

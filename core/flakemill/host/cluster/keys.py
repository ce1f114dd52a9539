"""Signing what goes into a cache, and checking what comes out. Keys and signatures are in Nix's notation."""

import os
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from flakemill._files import partial_beside
from flakemill.errors import FormatError
from flakemill.host import configuration, nix, output


@dataclass(frozen=True)
class Keys:
    name: str
    secret: bytes = field(repr=False)
    trusted: dict[str, bytes]  # public keys by name, with our own

    def sign(self, text: str) -> str:
        return _written(self.name, Ed25519PrivateKey.from_private_bytes(self.secret).sign(text.encode()))

    def accept(self, text: str, signatures: Iterable[str]) -> bool:
        for signature in signatures:
            with suppress(KeyError, ValueError, InvalidSignature):
                name, value = _parsed(signature)
                Ed25519PublicKey.from_public_bytes(self.trusted[name]).verify(value, text.encode())
                return True
        return False

    @property
    def public(self) -> str:
        return _written(self.name, self.trusted[self.name])


def _written(name: str, value: bytes) -> str:
    return f"{name}:{b64encode(value).decode()}"


def _parsed(text: str) -> tuple[str, bytes]:
    name, _, value = text.strip().partition(":")
    return name, b64decode(value)


def secret_file() -> Path:
    return configuration.file().with_name("cache-key")


def own() -> Keys:
    """This user's key, which the first use makes, and the keys that their Nix trusts."""
    if not secret_file().exists():
        _generate(secret_file())
    try:
        name, pair = _parsed(secret_file().read_text())
        public = Ed25519PrivateKey.from_private_bytes(pair[:32]).public_key().public_bytes_raw()
    except ValueError:
        raise FormatError(f"{secret_file()} is no secret key of Nix. Restore it, or delete it.") from None
    return Keys(name, pair[:32], dict(map(_parsed, nix.settings()["trusted-public-keys"])) | {name: public})


def _generate(file: Path) -> None:
    key, name = Ed25519PrivateKey.generate(), f"flakemill-{secrets.token_hex(6)}"
    public, partial = key.public_key().public_bytes_raw(), partial_beside(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    partial.touch(0o600)
    partial.write_text(_written(name, key.private_bytes_raw() + public))
    with suppress(FileExistsError):  # of two builds that start together, both use the first one's
        os.link(partial, file)
        file.with_suffix(".pub").write_text(_written(name, public) + "\n")
        output.note(f"Made {file}, the key that signs your results. Others need {file.name}.pub to use them.")
    partial.unlink()

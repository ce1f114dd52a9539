"""`src` blocks, as a user writes them in a flake."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flakemill.errors import FetchError

Src = dict[str, Any]

_NIX_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def hub_src(kind: str, name: str, commit: str, include: Sequence[str] | None, tree_hash: str) -> Src:
    return {kind: name, "rev": commit, **({"include": list(include)} if include else {}), "hash": tree_hash}


def files_src(kind: str, name: str, commit: str, hashes: Mapping[str, str]) -> Src:
    return {kind: name, "rev": commit, "files": dict(hashes)}


def url_src(url: str, file_hash: str, unpack: bool) -> Src:
    return {"url": url, "hash": file_hash, **({"unpack": True} if unpack else {})}


def block(src: Src) -> str:
    """The Nix text to paste."""
    return "src = {\n" + "".join(f"  {name} = {_nix(value)};\n" for name, value in src.items()) + "};"


def mismatch(
    what: str, hashes: Mapping[str, tuple[str, str]], corrected: Src, *, whole: bool = True
) -> FetchError:
    """The error for data that is not as pinned. `hashes` has the pinned and the found hash by label."""
    lines = []
    if any(pinned for pinned, _ in hashes.values()):
        lines.append(f"hash mismatch for {what}.")
        for label, (pinned, found) in hashes.items():
            lines += [f"  {label}"] * bool(label)
            lines += [f"    pinned: {pinned or 'nothing'}", f"    found:  {found}"]
        lines.append("The data or `src` has changed since it was pinned, or another tool made the hash.")
    else:
        lines.append(f"no hash is pinned yet for {what}.")
    others = "" if whole else ", keeping the other entries of `files`"
    lines.append(f"If this is the data that you want, use this block{others}:\n\n{block(corrected)}")
    return FetchError("\n".join(lines))


def _nix(value: object) -> str:
    if isinstance(value, dict):
        return "{\n" + "".join(f"    {_nix(key)} = {_nix(item)};\n" for key, item in value.items()) + "  }"
    if isinstance(value, list):
        return f"[ {' '.join(map(_nix, value))} ]"
    if isinstance(value, Path):
        return f"./{value}"
    if isinstance(value, int):  # which a bool is too
        return str(value).lower()
    return nix_string(str(value))


def nix_string(text: str) -> str:
    """`text` as a Nix string literal."""
    return '"' + text.translate(_NIX_ESCAPES).replace("${", "\\${") + '"'

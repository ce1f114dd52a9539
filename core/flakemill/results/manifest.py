"""`.flakemill.json`: what a result was made from and what it holds. See docs/reference/formats.md."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from flakemill._files import read_versioned, sha256_of
from flakemill.errors import FormatError, MissingFileError

NAME = ".flakemill.json"
VERSION = 1

Manifest = dict[str, Any]

# Nix takes a store path's hash, wherever it stands, for a dependency on that path.
_STORE_HASH = re.compile(r"/nix/store/[0-9a-df-np-sv-z]{32}-")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    text = json.dumps({"version": VERSION, **manifest}, indent=2, sort_keys=True, ensure_ascii=False)
    (folder / NAME).write_text(_STORE_HASH.sub("<store>/", text) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    path, remedy = folder / NAME, "Build or copy the result again."
    try:
        manifest = read_versioned(path, VERSION, remedy)
    except (FileNotFoundError, NotADirectoryError):
        raise MissingFileError(f"{folder} has no {NAME}. Name the folder of a prepared dataset.") from None
    lists = manifest.get("files"), manifest.get("ledger", {})
    if manifest.get("version") != VERSION or not all(map(_lists_files, lists)):
        raise FormatError(f"{path} is not a flakemill manifest. {remedy}")
    return manifest


def _lists_files(files: object) -> bool:
    return isinstance(files, dict) and all(
        isinstance(entry, dict)
        and isinstance(entry.get("size"), int)
        and isinstance(entry.get("sha256"), str)
        for entry in files.values()
    )


def listed_files(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """Every file of a result but the manifest itself, with its `size` and `sha256`."""
    return {**manifest["files"], **manifest.get("ledger", {})}


def entry_of(path: Path) -> dict[str, Any]:
    return {"size": path.stat().st_size, "sha256": sha256_of(path)}


def content_digest(files: dict[str, dict[str, Any]]) -> str:
    """One hash of a result's files, by which a later dataset's manifest names it under `upstream`."""
    hashes = {name: entry["sha256"] for name, entry in files.items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def total_counts(files: dict[str, dict[str, Any]]) -> dict[str, int]:
    """Rows and tokens over all the files that have them."""
    return {
        key: sum(entry[key] for entry in files.values() if key in entry)
        for key in ("rows", "tokens")
        if any(key in entry for entry in files.values())
    }

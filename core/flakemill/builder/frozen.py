"""The builder of a frozen result: a copy of what the step made, with the manifest that was recorded."""

import json
import shutil
from pathlib import Path
from typing import Any

from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.exact import with_floats
from flakemill.builder.narhash import nar_hash
from flakemill.errors import BuildError
from flakemill.results import manifest

_LISTED = 8


def _spelt(recorded: dict[str, Any]) -> bytes:
    """Recorded hashes cover these bytes, so they must stay as they are, whatever becomes of manifests."""
    return (json.dumps(recorded, indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode()


def frozen_hash(made: Path, recorded: dict[str, Any]) -> str:
    """The hash that a copy of the result `made` would have with the manifest `recorded`."""
    return nar_hash(made, replaced={made / manifest.NAME: _spelt(recorded)})


def differing_files(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    listed = (each["files"] | each.get("ledger", {}) for each in (a, b))
    hashes = [{(name, entry["sha256"]) for name, entry in files.items()} for files in listed]
    return sorted({name for name, _ in hashes[0] ^ hashes[1]})


def copy(attributes: Attributes, out: Path) -> None:
    made, recorded = Path(attributes["step"]), with_floats(attributes["manifest"])
    if frozen_hash(made, recorded) != attributes["hash"]:
        owner = attributes["owner"]
        files = differing_files(manifest.Manifest.read(made).as_json(), recorded)
        where = ", ".join(files[:_LISTED]) or "a file's mode or an empty folder"
        raise BuildError(
            f"{owner}: it is frozen, but its step now gives other bytes, in {where}. Get the frozen result "
            "from a binary cache or an archive, or accept the new bytes with "
            f"`flakemill freeze {owner.removeprefix('datasets.')}`."
        )
    shutil.copytree(made, out, symlinks=True)
    (out / manifest.NAME).chmod(0o644)
    (out / manifest.NAME).write_bytes(_spelt(recorded))


if __name__ == "__main__":
    run_builder(copy)

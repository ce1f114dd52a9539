"""flakemill.frozen.json, which pins datasets by their content. See docs/reference/formats.md."""

from pathlib import Path
from typing import Any

import msgspec

from flakemill._files import read_versioned, write_json
from flakemill.errors import FormatError
from flakemill.host.project import git_files, unseen_files

NAME = "flakemill.frozen.json"
VERSION = 1


class FrozenPart(msgspec.Struct):
    """A result that has no shards, or one shard."""

    recipe: str
    hash: str
    manifest: dict[str, Any]


class FrozenDataset(msgspec.Struct, omit_defaults=True):
    system: str
    toolchain: str
    recipe: str
    manifest: dict[str, Any]  # with shards, what most of theirs have in common
    hash: str = ""
    origin: dict[str, Any] | None = None
    shards: dict[str, FrozenPart] = {}
    order: list[str] | None = None  # of the shards, which without it is that of their ids
    ran: bool = False  # whether each `recipe` was seen to give its content, which `--keep` takes on trust

    def parts(self) -> dict[str, FrozenPart]:
        """Each shard with its whole manifest. A result without shards is the one part, with the id ""."""
        parts = self.shards or {"": FrozenPart(self.recipe, self.hash, {})}
        return {key: FrozenPart(it.recipe, it.hash, self.manifest | it.manifest) for key, it in parts.items()}


def read(root: Path) -> dict[str, FrozenDataset]:
    """The frozen datasets of the project at `root`, by name."""
    path = root / NAME
    advice = "Restore it with Git. After a merge conflict, take either side and freeze again."
    try:
        content = read_versioned(path, VERSION, advice)
    except FileNotFoundError:
        return {}
    if content.get("version") != VERSION or not isinstance(content.get("datasets"), dict):
        raise FormatError(f"{path} is not a list of frozen datasets. {advice}")
    found = {}
    for name, entry in content["datasets"].items():
        try:
            found[name] = it = msgspec.convert(entry, FrozenDataset)
            is_whole = bool(it.origin if it.shards else it.hash)
        except msgspec.ValidationError:
            is_whole = False
        if not is_whole:
            raise FormatError(f"{path}: the entry of `{name}` is damaged. {advice}")
    return found


def require_tracked(root: Path) -> None:
    """Nix would not see the file otherwise, and would take nothing for frozen."""
    top = git_files.repository(root) if (root / NAME).exists() else None
    if top:
        unseen_files.require_tracked(top, root / NAME)


def write(root: Path, name: str, entry: FrozenDataset | None) -> None:
    """Set or remove one dataset's entry."""
    entries = {key: value for key, value in (read(root) | {name: entry}).items() if value}
    content = {"version": VERSION, "datasets": msgspec.to_builtins(entries)}
    write_json(root / NAME, content, indent=2, sort_keys=True, ensure_ascii=False)
    git_files.track(root / NAME)

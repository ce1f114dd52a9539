"""flakemill.frozen.json, which pins datasets by their content. See docs/reference/formats.md."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

from flakemill._files import read_versioned, write_json
from flakemill.errors import FormatError
from flakemill.host.project import git_files, unseen_files

NAME = "flakemill.frozen.json"
VERSION = 1


class Part(TypedDict):
    """A result that has no shards, or one shard."""

    recipe: str
    hash: str
    manifest: dict[str, Any]


class Record(TypedDict):
    system: str
    toolchain: str
    recipe: str
    manifest: dict[str, Any]  # with shards, what most of theirs have in common
    hash: NotRequired[str]
    origin: NotRequired[dict[str, Any]]
    shards: NotRequired[dict[str, Part]]


def _has(value: object, **types: type) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(key), kind) for key, kind in types.items())


def _is_record(value: Any) -> bool:
    if not _has(value, system=str, toolchain=str):
        return False
    if "shards" not in value:
        return _has(value, recipe=str, hash=str, manifest=dict)
    return _has(value, recipe=str, manifest=dict, origin=dict, shards=dict) and all(
        _has(part, recipe=str, hash=str, manifest=dict) for part in value["shards"].values()
    )


def read(root: Path) -> dict[str, Record]:
    """The frozen datasets of the project at `root`, by name."""
    path = root / NAME
    advice = "Restore it with Git. After a merge conflict, take either side and freeze again."
    try:
        content = read_versioned(path, VERSION, advice)
    except FileNotFoundError:
        return {}
    if not _has(content, version=int, datasets=dict) or content["version"] != VERSION:
        raise FormatError(f"{path} is not a list of frozen datasets. {advice}")
    for name, record in content["datasets"].items():
        if not _is_record(record):
            raise FormatError(f"{path}: the entry of `{name}` is damaged. {advice}")
    return dict(content["datasets"])


def require_tracked(root: Path) -> None:
    """Nix would not see the file otherwise, and would take nothing for frozen."""
    top = git_files.repository(root) if (root / NAME).exists() else None
    if top:
        unseen_files.require_tracked(top, root / NAME)


def write(root: Path, name: str, record: Record | None) -> None:
    """Set or remove one dataset's entry."""
    records = {key: value for key, value in (read(root) | {name: record}).items() if value}
    content = {"version": VERSION, "datasets": records}
    write_json(root / NAME, content, indent=2, sort_keys=True, ensure_ascii=False)
    git_files.track(root / NAME)


def parts_of(record: Record) -> dict[str, Part]:
    """Each shard with its whole manifest. A result that has no shards is the one part, with the id ""."""
    if "shards" not in record:
        return {"": Part(recipe=record["recipe"], hash=record["hash"], manifest=record["manifest"])}
    return {
        shard: {**part, "manifest": record["manifest"] | part["manifest"]}
        for shard, part in record["shards"].items()
    }

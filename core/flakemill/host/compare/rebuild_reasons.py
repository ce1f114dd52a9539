"""Why a node's address differs between two snapshots (see last_build.py)."""

import filecmp
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from flakemill.builder.workspace import entries
from flakemill.host import nix
from flakemill.host.build.last_build import Snapshot

Node = dict[str, Any]

_LISTED = 10
_SOURCE_FIELDS = {
    "repo": "repository",
    "repoType": "repository type",
    "rev": "revision",
    "url": "URL",
    "include": "filter",
    "unpack": "`unpack`",
    "from": "dataset",
}


def reasons(owner: str, old: Snapshot, new: Snapshot) -> list[str]:
    """Empty if the address is the same. Otherwise there is always at least one."""
    before, after = old[owner], new[owner]
    if before["path"] == after["path"]:
        return []
    own = [*_source(before, after), *_step(before, after), *_tools(before, after)]
    found = own + list(_inputs(owner, old, new, own))
    return found or ["flakemill's Nix library, or a program of the toolchain, changed"]


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _changed_files(old: Mapping[str, object], new: Mapping[str, object], prefix: str) -> list[str]:
    changes = [
        prefix + name + (" was added" if name not in old else " changed" if name in new else " was removed")
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]
    more = len(changes) - _LISTED
    return changes if more <= 0 else [*changes[:_LISTED], f"{more:,} more files changed there"]


def _changed_values(old: Mapping[str, object], new: Mapping[str, object], prefix: str) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if name not in old:
            yield f"{prefix}{name} was set to {_shown(new[name])}"
        elif name not in new:
            yield f"{prefix}{name} was removed"
        elif old[name] != new[name]:
            yield f"{prefix}{name} went from {_shown(old[name])} to {_shown(new[name])}"


def _source(before: Node, after: Node) -> Iterator[str]:
    old, new = before["src"] or {}, after["src"] or {}
    if old.get("form") != new.get("form"):
        yield f"the source went from {_kind(old)} to {_kind(new)}"
    elif new.get("form") == "local":
        yield from _local_source(before, after)
    else:
        for field, label in _SOURCE_FIELDS.items():
            if old.get(field) != new.get(field):
                yield f"the source's {label} went from {_shown(old.get(field))} to {_shown(new.get(field))}"
        if old.get("hash") != new.get("hash"):
            yield "the source's hash changed"
        yield from _changed_files(old.get("files", {}), new.get("files", {}), "the source's file ")


def _kind(src: Node) -> str:
    kinds = {
        "hub": "a Hub repository",
        "files": "files from the Hub",
        "url": "a download",
        "location": "files outside Git",
        "from": "a dataset",
    }
    return (
        f"the local {src['path']}" if src.get("form") == "local" else kinds.get(src.get("form", ""), "none")
    )


def _local_source(before: Node, after: Node) -> list[str]:
    name = after["src"]["path"]
    old, new = before["localSource"], after["localSource"]
    if old == new:
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        return _changed_files(old, new, f"{name}/")
    if isinstance(old, dict) or isinstance(new, dict):
        return []  # `shards` changed, which is a reason of its own
    changes = []
    if old and not nix.missing([old, new]):
        files, current = (_files(nix.real_path(path)) for path in (old, new))
        # A file that has the same bytes gets the same value on both sides.
        same = {key: files[key] for key in files.keys() & current.keys() if _same(files[key], current[key])}
        is_one_file = list(current) == [Path(name).name]
        changes = _changed_files(
            files, current | same, name.removesuffix(Path(name).name) if is_one_file else f"{name}/"
        )
    return changes or [f"the source {name} changed"]


def _files(folder: Path) -> dict[str, Path]:
    return {str(file.relative_to(folder)): file for file in entries(folder) if file.is_file()}


def _same(a: Path, b: Path) -> bool:
    return filecmp.cmp(a, b, shallow=False)


def _step(before: Node, after: Node) -> Iterator[str]:
    old, new = before["step"], after["step"]
    if old is None or new is None:
        if old != new:
            yield f"`prepare` was {'added' if new else 'removed'}"
        return
    yield from _changed_files(
        before["scripts"], after["scripts"], f"{new['directoryPath'] or old['directoryPath']}/"
    )
    if old["commands"] != new["commands"]:
        yield "`commands` changed"
    for option, label in (("drop", "drop"), ("gpu", "GPU"), ("shards", "shards")):
        if old[option] != new[option]:
            yield f"`{label}` went from {_shown(old[option])} to {_shown(new[option])}"
    yield from _changed_values(old["env"], new["env"], "env.")
    yield from _changed_values(before["configuration"] or {}, after["configuration"] or {}, "the setting ")


def _tools(before: Node, after: Node) -> Iterator[str]:
    if before["toolchain"] != after["toolchain"]:
        yield f"the toolchain went from {before['toolchain']} to {after['toolchain']}"
        return
    old, new = before["versions"], after["versions"]
    for name in sorted(old.keys() | new.keys()):
        if name not in old or name not in new:
            yield f"{name} {new[name]} was added" if name in new else f"{name} was removed"
        elif old[name] != new[name]:
            yield f"{name} went from {old[name]} to {new[name]}"
    # The core is also rebuilt by a new library, which then is the whole reason.
    if before["core"] != after["core"] and all(old[name] == new[name] for name in old.keys() & new.keys()):
        yield "flakemill's own code, or the toolchain that builds it, changed"


def _inputs(owner: str, old: Snapshot, new: Snapshot, said: list[str]) -> Iterator[str]:
    before, after = old[owner]["needs"], new[owner]["needs"]
    for other in dict.fromkeys([*after, *before]):
        name = other.removeprefix("datasets.")
        if other not in before or other not in after:
            yield f"input `{name}` was {'added' if other in after else 'removed'}"
        elif causes := [cause for cause in reasons(other, old, new) if cause not in said]:
            yield f"input `{name}` changed, because {' and '.join(causes)}"

"""What differs between two states of one node (see last_build.py), in words."""

import filecmp
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from flakemill.builder.workspace import entries
from flakemill.host import nix
from flakemill.host.builds.last_build import State
from flakemill.host.project.plan import Source

_LISTED = 10
# The options of a step that are told apart, or by their effects. Any other is compared as a whole.
_TOLD_APART = {"directoryPath", "pythonPath", "commands", "env", "copyDatasets"}
_SOURCE_FIELDS = {
    "repo": "repository",
    "repoType": "repository type",
    "rev": "revision",
    "url": "URL",
    "include": "filter",
    "unpack": "`unpack`",
    "from": "dataset",
}


def own_reasons(before: State, after: State, project: str, *, tools_only: bool = False) -> list[str]:
    """What changed in the node itself. Paths start at `project`, the flake's folder in its repository."""
    if tools_only:
        return list(_tools(before, after))
    return [
        *_source(before, after, project),
        *_step(before, after, project),
        *_tools(before, after),
        *_freeze(before, after),
    ]


def _folder(path: str, project: str) -> str:
    """What goes before the name of a file in the folder `path`."""
    shown = path if os.path.isabs(path) else os.path.relpath(path, project)  # noqa: PTH117
    return "" if shown == "." else f"{shown}/"


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _changed_files(old: Mapping[str, object], new: Mapping[str, object], prefix: str) -> list[str]:
    changes = [
        prefix + name + (" was added" if name not in old else " changed" if name in new else " was removed")
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]
    more = len(changes) - _LISTED
    return changes if more <= 0 else [*changes[:_LISTED], f"{prefix}… ({more:,} more files) changed"]


def _changed_values(old: Mapping[str, object], new: Mapping[str, object], prefix: str) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if name not in old:
            yield f"{prefix}{name} was set to {_shown(new[name])}"
        elif name not in new:
            yield f"{prefix}{name} was removed"
        elif _shown(old[name]) != _shown(new[name]):  # 1 is not 1.0
            yield f"{prefix}{name} went from {_shown(old[name])} to {_shown(new[name])}"


def _source(before: State, after: State, project: str) -> Iterator[str]:
    old, new = before["src"] or {}, after["src"] or {}
    if old.get("form") != new.get("form"):
        yield f"the source went from {_kind(old, project)} to {_kind(new, project)}"
    elif new.get("form") == "local":
        yield from _local_source(before, after, project)
    else:
        for field, label in _SOURCE_FIELDS.items():
            if old.get(field) != new.get(field):
                yield f"the source's {label} went from {_shown(old.get(field))} to {_shown(new.get(field))}"
        if old.get("hash") != new.get("hash") and "files" not in new:
            yield "the source's hash changed"
        yield from _changed_files(old.get("files", {}), new.get("files", {}), "the source's file ")


def _kind(src: Source, project: str) -> str:
    kinds = {
        "hub": "a Hub repository",
        "files": "files from the Hub",
        "url": "a download",
        "location": "files outside Git",
        "from": "a dataset",
    }
    if src.get("form") == "local":
        return f"the local {Path(_folder(src['path'], project))}"
    return kinds.get(src.get("form", ""), "none")


def _local_source(before: State, after: State, project: str) -> list[str]:
    name = Path(_folder(after["src"]["path"], project))
    old, new = before["localSource"], after["localSource"]
    if old == new:
        return []
    if isinstance(old, dict) != isinstance(new, dict):
        return []  # `shards` changed, which is a reason of its own
    if not isinstance(new, dict):
        if not old or nix.missing([old, new]):
            return [f"the source {name} changed"]
        old, new = (_files(nix.real_path(path)) for path in (old, new))
        # A file that has the same bytes gets the same value on both sides.
        new |= {key: old[key] for key in old.keys() & new.keys() if _same(old[key], new[key])}
    folder = name.parent if list(new) == [name.name] else name
    return _changed_files(old, new, _folder(str(folder), ".")) or [f"the source {name} changed"]


def _files(folder: Path) -> dict[str, Path]:
    return {str(file.relative_to(folder)): file for file in entries(folder) if file.is_file()}


def _same(a: Path, b: Path) -> bool:
    return a.stat().st_mode == b.stat().st_mode and filecmp.cmp(a, b, shallow=False)


def _step(before: State, after: State, project: str) -> Iterator[str]:
    old, new = before["step"], after["step"]
    was, now = (step and (step.get("operation") or "prepare") for step in (old, new))
    if was != now:
        yield (
            f"`{now}` replaced `{was}`"
            if was and now
            else f"`{was or now}` was {'added' if now else 'removed'}"
        )
    if was != now or not now:
        return
    folder = _folder(new["directoryPath"] or old["directoryPath"] or ".", project)
    yield from _changed_files(before["scripts"], after["scripts"], folder)
    paths = [step["pythonPath"] for step in (old, new)]
    modules = [state["modules"] for state in (before, after)]
    if paths[0] == paths[1]:
        for path, earlier, later in zip(paths[1], *modules, strict=True):
            yield from _changed_files(earlier, later, _folder(path, project))
    elif modules[0] != modules[1]:
        shown = [_shown([str(Path(_folder(path, project))) for path in each]) for each in paths]
        yield f"`pythonPath` went from {shown[0]} to {shown[1]}"
    if old["commands"] != new["commands"]:
        yield "`commands` changed"
    for name in sorted({*old["copyDatasets"]} ^ {*new["copyDatasets"]}):
        yield f"input `{name}` was {'added' if name in new['copyDatasets'] else 'removed'}"
    for option in sorted(old.keys() & new.keys() - _TOLD_APART):
        if old[option] != new[option]:
            label = "GPU" if option == "gpu" else option
            yield f"`{label}` went from {_shown(old[option])} to {_shown(new[option])}"
    yield from _changed_values(old["env"], new["env"], f"{new['operation'] or 'env'}.")
    yield from _changed_values(before["configuration"] or {}, after["configuration"] or {}, "the setting ")


def _tools(before: State, after: State) -> Iterator[str]:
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


def _freeze(before: State, after: State) -> Iterator[str]:
    old, new = before["frozen"], after["frozen"]
    if old != new:
        yield "the frozen content changed" if old and new else "a freeze began" if new else "a freeze ended"

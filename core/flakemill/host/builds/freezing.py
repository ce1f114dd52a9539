"""Recording a dataset's content in flakemill.frozen.json. prepare/steps/frozen.nix acts on the record."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import msgspec

from flakemill.builder.frozen import differing_files, frozen_hash
from flakemill.errors import BuildError
from flakemill.host import nix
from flakemill.host.builds import building, checks, last_build
from flakemill.host.builds.this_machine import Settings
from flakemill.host.nix import store_paths
from flakemill.host.project import frozen_file
from flakemill.host.project.frozen_file import FrozenDataset, FrozenPart
from flakemill.host.project.plan import Node, Plan
from flakemill.results.history import whole_manifest
from flakemill.results.manifest import NAME

# A dataset's `name` and the `outcome`. Where the bytes changed, `pair` has the first such part's two paths.
Report = dict[str, Any]
# The plan for these owners, in which a stale frozen dataset is no error.
Planner = Callable[[list[str]], Plan]


def freeze(
    root: Path, names: Sequence[str], planned: Planner, settings: Settings, *, keep: bool
) -> Iterator[Report]:
    """Freeze each dataset, after those of them that it reads. With `keep`, its frozen content stays."""
    _require_datasets(names)
    if keep:
        names = _frozen_among(root, names)
    plan = planned([f"datasets.{name}" for name in names])
    needs = {owner: node.needs for owner, node in plan.nodes.items()}
    owners = [owner for owner in TopologicalSorter(needs).static_order() if owner in plan.targets]
    return (_freeze(root, owner, planned, settings, keep) for owner in owners)


def undo(root: Path, names: Sequence[str]) -> Iterator[Report]:
    _require_datasets(names)
    for name in _frozen_among(root, names):
        frozen_file.write(root, name, None)
        yield {"name": name, "outcome": "undone"}


def unlike_its_step(root: Path, plan: Plan, owner: str, settings: Settings) -> list[str]:
    """Build a frozen dataset's step, and name the parts for which it does not give the frozen bytes."""
    work = plan.nodes[owner].thawed
    building.make(root, plan, [[work.path]], settings)
    recorded = frozen_file.read(root)[owner.removeprefix("datasets.")].parts()
    return [part for part, path in work.parts.items() if not _has_bytes_of(path, recorded[part])]


def _require_datasets(names: Sequence[str]) -> None:
    for name in names:
        if name.startswith("trainings."):
            raise BuildError(
                f"{name} is not a dataset. Only datasets can be frozen, as no step reads a training."
            )


def _frozen_among(root: Path, names: Sequence[str]) -> list[str]:
    """These datasets, or those of their entries that are frozen."""
    known, found = frozen_file.read(root), []
    for name in names:
        if not (own := [other for other in known if name in (other, other.partition(".")[0])]):
            others = f"These are: {', '.join(known)}." if known else f"Run `flakemill freeze {name}` first."
            raise BuildError(f"{name} is not frozen. {others}")
        found += own
    return list(dict.fromkeys(found))


def _require_freezable(plan: Plan, name: str) -> None:
    owner = f"datasets.{name}"
    if plan.nodes[owner].step is None:
        raise BuildError(
            f"{name} has no step, so it depends on the content of its source already. "
            f"If it was frozen when it had one, run `flakemill freeze {name} --undo`."
        )
    if not plan.sandboxed:
        raise BuildError(
            f"{name} cannot be frozen on a machine without Nix's sandbox, as others could not build the same "
            "content. `flakemill doctor` says how to make the sandbox work."
        )
    if stale := [other for other, node in plan.nodes.items() if other != owner and node.is_stale]:
        names = " ".join(other.removeprefix("datasets.") for other in stale)
        raise BuildError(
            f"{name} is made from frozen datasets whose inputs have changed. Name them too: "
            f"flakemill freeze {names} {name}"
        )


def _freeze(root: Path, owner: str, planned: Planner, settings: Settings, keep: bool) -> Report:
    name = owner.removeprefix("datasets.")
    old = frozen_file.read(root).get(name)
    _require_freezable(before := planned([owner]), name)
    if not keep:
        # If it is frozen already, its own checks are those of the old content. The new is judged below.
        judged = before.nodes[owner].needs if old else [owner]
        building.make(root, before, checks.rounds(before, judged), settings)
    new = _kept(before, owner, old) if old and keep else _of_step(root, before, owner, old, settings)
    frozen_file.write(root, name, new)
    try:
        node = (plan := planned([owner])).nodes[owner]
        if not node.frozen or node.is_stale:
            raise BuildError(
                f"{name} is not frozen: its inputs changed while it was being built, or the flake does not "
                f"see {root / frozen_file.NAME}. mkFlake's options must be written in a file of this flake."
            )
        if keep:
            last_build.remember(root, plan, None)
        else:
            building.build(root, plan, settings)
    except BaseException:
        frozen_file.write(root, name, old)
        raise
    report = {"name": name, "path": node.path, "outcome": "kept" if keep else "frozen"}
    return report | (
        _changes(old.parts(), new.parts(), before.nodes[owner], node) if old and not keep else {}
    )


def _changes(a: dict[str, FrozenPart], b: dict[str, FrozenPart], before: Node, after: Node) -> Report:
    changed = [part for part in sorted(a.keys() & b.keys()) if a[part].hash != b[part].hash]
    differing = sorted([*changed, *a.keys() ^ b.keys()])
    files = [
        f"shards/{part}/{file}" if part else file
        for part in differing
        for file in differing_files(*(it[part].manifest if part in it else {"files": {}} for it in (a, b)))
    ]
    pair = [node.work.parts[part] for part in changed[:1] for node in (before, after)]
    shards = {
        "added": [part for part in differing if part and part not in a],
        "removed": [part for part in differing if part and part not in b],
        "changed": [part for part in changed if part],
    }
    return {
        "outcome": "changed" if differing else "same",
        "files": files,
        "shards": shards,
        "pair": [] if nix.missing(pair) else [nix.real_path(path) for path in pair],
    }


def _recipe(path: str) -> str:
    return Path(path).name.partition("-")[0]


def _manifest_at(path: str) -> dict[str, Any]:
    """As it was written, by whichever release the flake pins."""
    return dict(json.loads((nix.real_path(path) / NAME).read_bytes()))


def _has_bytes_of(path: str, part: FrozenPart) -> bool:
    is_alike = not differing_files(_manifest_at(path), part.manifest)
    return is_alike and frozen_hash(nix.real_path(path), part.manifest) == part.hash


def _of_step(
    root: Path, plan: Plan, owner: str, old: FrozenDataset | None, settings: Settings
) -> FrozenDataset:
    """The record of what the step makes now. It runs for each part whose recipe has not run yet."""
    node = plan.nodes[owner]
    made, earlier = node.thawed.parts, old.parts() if old else {}
    copies = {
        part: node.work.parts[part]
        for part in (node.frozen.current if node.frozen and old and old.ran else ())
    }
    absent = nix.missing(copies.values())
    to_run = {part: path for part, path in made.items() if part not in copies or copies[part] in absent}
    building.make(root, plan, [list(to_run.values())], settings)
    summaries = {name for path in to_run.values() for name in _manifest_at(path).get("earlier", ())}
    references = store_paths.query("references", to_run.values())
    if named := [path for path in references if Path(path).name not in summaries]:
        raise BuildError(
            f"{owner} cannot be frozen: its files name the store path {named[0]}, which changes with "
            "the step's inputs. Have the script write names that are relative to $dataset."
        )

    parts: dict[str, FrozenPart] = {}
    for part, path in made.items():
        # The same bytes keep their first manifest, since a new one would change the hash.
        if part in earlier and (part not in to_run or _has_bytes_of(path, earlier[part])):
            parts[part] = earlier[part]
        else:
            manifest = _manifest_at(path)
            if manifest.pop("earlier", None):  # a frozen result can refer to nothing
                manifest["upstream"] = msgspec.to_builtins(whole_manifest(nix.real_path(path)).upstream)
            parts[part] = FrozenPart("", frozen_hash(nix.real_path(path), manifest), manifest)
    origin = old.origin if old and parts == earlier else None
    if origin is None and node.origin:
        building.make(root, plan, [node.origin.outputs], settings)
        origin = _manifest_at(node.origin.outputs[0])["origin"]
    return msgspec.structs.replace(_record(plan, owner, parts, origin), ran=True)


def _kept(plan: Plan, owner: str, old: FrozenDataset) -> FrozenDataset:
    """The old content, as what the step is taken to make now."""
    if old.parts().keys() != plan.nodes[owner].thawed.parts.keys():
        raise BuildError(
            f"{owner} now has other shards than were frozen, so that content cannot stand for it. "
            "Freeze it again without --keep."
        )
    return _record(plan, owner, old.parts(), old.origin)


def _record(
    plan: Plan, owner: str, parts: Mapping[str, FrozenPart], origin: dict[str, Any] | None
) -> FrozenDataset:
    work = plan.nodes[owner].thawed
    shared = _most_usual([part.manifest for part in parts.values()])
    record = FrozenDataset(plan.toolchain.system, plan.toolchain.name, _recipe(work.path), shared)
    if work.shards is None:
        record.hash = parts[""].hash
        return record
    record.origin, record.order = origin, work.order
    for shard, part in parts.items():
        own = {k: v for k, v in part.manifest.items() if k not in shared or _text(v) != _text(shared[k])}
        record.shards[shard] = FrozenPart(_recipe(work.shards[shard]), part.hash, own)
    return record


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _most_usual(manifests: list[dict[str, Any]]) -> dict[str, Any]:
    """The commonest value of each key that all of them have."""
    keys = [key for key in manifests[0] if all(key in manifest for manifest in manifests)]
    return {key: json.loads(Counter(_text(it[key]) for it in manifests).most_common(1)[0][0]) for key in keys}

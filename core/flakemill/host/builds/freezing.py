"""Recording a dataset's content in flakemill.frozen.json. prepare/steps/frozen.nix acts on the record."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flakemill.builder.frozen import differing_files, frozen_hash
from flakemill.errors import BuildError
from flakemill.host import nix
from flakemill.host.builds import stages
from flakemill.host.nix import store_paths
from flakemill.host.project import frozen_file
from flakemill.host.project.frozen_file import Part, Record
from flakemill.host.project.plan import Buildable, Derivations, Plan, step_of
from flakemill.results.manifest import read_manifest


def parts_of(made: Derivations) -> dict[str, Buildable]:
    """The shards. A result that has none is the one part, with the id ""."""
    return made["shards"] or {"": made}


def _recipe(step: Buildable) -> str:
    return Path(step["path"]).name.partition("-")[0]


def _has_bytes_of(step: Buildable, part: Part) -> bool:
    made = nix.real_path(step["path"])
    is_alike = not differing_files(read_manifest(made), part["manifest"])
    return is_alike and frozen_hash(made, part["manifest"]) == part["hash"]


def _require_no_references(owner: str, steps: list[Buildable]) -> None:
    if named := store_paths.query("references", (step["path"] for step in steps)):
        raise BuildError(
            f"{owner} cannot be frozen: its files name the store path {named[0]}, which changes with "
            "the step's inputs. Have the script write names that are relative to $dataset."
        )


def of_step(root: Path, plan: Plan, owner: str, old: Record | None, settings: stages.Settings) -> Record:
    """The record of what the step makes now. It runs only for the parts that are not frozen as they are."""
    node = plan["nodes"][owner]
    steps, earlier = parts_of(step_of(node)), frozen_file.parts_of(old) if old else {}
    current = node["frozen"]["current"] if node["frozen"] else []
    copies = {part: parts_of(node)[part]["path"] for part in current}
    absent = nix.missing(copies.values())
    to_run = {part: step for part, step in steps.items() if part not in copies or copies[part] in absent}
    stages.make(root, plan, list(to_run.values()), settings)
    _require_no_references(owner, list(to_run.values()))

    parts: dict[str, Part] = {}
    for part, step in steps.items():
        # The same bytes keep their first manifest, since a new one would change the hash.
        if part in earlier and (part not in to_run or _has_bytes_of(step, earlier[part])):
            parts[part] = earlier[part]
        else:
            manifest = read_manifest(made := nix.real_path(step["path"]))
            parts[part] = Part(recipe="", hash=frozen_hash(made, manifest), manifest=manifest)
    origin = old.get("origin") if old and parts == earlier else None
    if origin is None and (telling := node["origin"]):
        stages.make(root, plan, [telling], settings)
        origin = read_manifest(nix.real_path(telling["path"]))["origin"]
    return _record(plan, owner, parts, origin)


def kept(plan: Plan, owner: str, old: Record) -> Record:
    """The old content, as what the step is taken to make now."""
    parts, steps = frozen_file.parts_of(old), parts_of(step_of(plan["nodes"][owner]))
    if parts.keys() != steps.keys():
        raise BuildError(
            f"{owner} now has other shards than were frozen, so that content cannot stand for it. "
            "Freeze it again without --keep."
        )
    return _record(plan, owner, parts, old.get("origin"))


def _record(plan: Plan, owner: str, parts: Mapping[str, Part], origin: dict[str, Any] | None) -> Record:
    step = step_of(plan["nodes"][owner])
    shared = _most_usual([part["manifest"] for part in parts.values()])
    toolchain = plan["toolchain"]
    record = Record(
        system=toolchain["system"], toolchain=toolchain["name"], recipe=_recipe(step), manifest=shared
    )
    if step["shards"] is None or origin is None:
        return {**record, "hash": parts[""]["hash"]}
    shards = {
        shard: Part(
            recipe=_recipe(step["shards"][shard]),
            hash=part["hash"],
            manifest={
                k: v for k, v in part["manifest"].items() if k not in shared or _text(v) != _text(shared[k])
            },
        )
        for shard, part in parts.items()
    }
    return {**record, "origin": origin, "shards": shards}


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _most_usual(manifests: list[dict[str, Any]]) -> dict[str, Any]:
    """The commonest value of each key that all of them have."""
    keys = [key for key in manifests[0] if all(key in manifest for manifest in manifests)]
    return {key: json.loads(Counter(_text(it[key]) for it in manifests).most_common(1)[0][0]) for key in keys}


def unlike_its_step(root: Path, plan: Plan, owner: str, settings: stages.Settings) -> list[str]:
    """Build a frozen dataset's step, and name the parts for which it does not give the frozen bytes."""
    step = step_of(plan["nodes"][owner])
    stages.make(root, plan, [step], settings)
    recorded = frozen_file.parts_of(frozen_file.read(root)[owner.removeprefix("datasets.")])
    return [part for part, made in parts_of(step).items() if not _has_bytes_of(made, recorded[part])]

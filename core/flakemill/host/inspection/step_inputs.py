"""The steps that led to a result, and the files that each read, as their derivations name them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from flakemill._sequences import reached
from flakemill.host import nix
from flakemill.host.nix import derivations, store_paths
from flakemill.results import manifest
from flakemill.results.checked import followed
from flakemill.results.history import whole_manifest

_STORE = "/nix/store/"


@dataclass
class BuiltStep:
    folder: Path
    derivation: str | None  # None for a copy of a result, which does not say where its inputs lie
    planned: Mapping[str, str]  # derivations by store path, which for a frozen result are not its own

    @classmethod
    def at(cls, folder: Path, planned: Mapping[str, str]) -> "BuiltStep":
        _, inside, name = str(folder.resolve()).partition(_STORE)
        derivation = planned.get(_STORE + name)
        if derivation is None and inside and "/" not in name and not nix.missing([_STORE + name]):
            derivation = store_paths.query("deriver", [_STORE + name])[0]
        return cls(
            folder, derivation if derivation and nix.real_path(derivation).is_file() else None, planned
        )

    @classmethod
    def outside_nix(cls, folder: Path, attributes: dict[str, Any]) -> "BuiltStep":
        step = cls(folder, None, {})
        step._attributes = attributes
        return step

    @cached_property
    def manifest(self) -> manifest.Manifest:
        return whole_manifest(self.folder)

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        return derivations.attributes(self.derivation) if self.derivation else {}

    @cached_property
    def _makers(self) -> dict[str, str]:
        return derivations.inputs_of(self.derivation) if self.derivation else {}

    @cached_property
    def files_of_shards(self) -> dict[str, dict[str, str]]:
        """A source that is split by file exists only as the links that the step's own tasks are given."""
        found = {}
        own = self.manifest.name.split(".")[:2]

        def visit(derivation: str) -> list[str]:
            task: dict[str, Any] = derivations.attributes(derivation)
            if str(task.get("option") or task.get("spec", {}).get("option")).split(".")[:2] != own:
                return []
            for part in task.get("tasks", [task]):
                shards = part["shards"] if isinstance(part.get("shards"), list) else []
                id = part.get("spec", {}).get("variables", {}).get("shard")
                for it in (*shards, {"id": id, "source": part.get("source")}):
                    if links := (it["source"] or {}).get("links"):
                        found[it["id"]] = links
            return derivations.read(derivation).derivations

        reached([self.derivation] if self.derivation else [], visit)
        return dict(sorted(found.items()))

    @cached_property
    def _whole_source(self) -> dict[str, Any] | None:
        source: dict[str, Any] | None = self._attributes.get("source")
        if source and not source["folder"]:
            return source | {
                "links": {name: it for links in self.files_of_shards.values() for name, it in links.items()}
            }
        return source

    def _input(self, path: str) -> "BuiltStep":
        return BuiltStep(nix.real_path(path), self.planned.get(path, self._makers.get(path)), self.planned)

    def _of_shard(self, shard: str) -> dict[str, Any]:
        """The attributes of its step, which may be one of several tasks of a derivation."""
        found = self._input(self._attributes["shards"][shard])._attributes
        steps = (task for task in found.get("tasks", ()) if task.get("isStep"))
        return next((step for step in steps if step["spec"]["variables"]["shard"] == shard), found)

    def given(self) -> list[dict[str, Any]]:
        """Its source, or the members of that, and its inputs. A numbered shard's source has no pin."""
        source = self._attributes.get("source") or {}
        members = source.get("members") or {"": source}
        return [
            it for it in (*members.values(), *self._attributes.get("inputs", {}).values()) if it.get("pin")
        ]

    @property
    def reads_a_list(self) -> bool:
        return bool((self._attributes.get("source") or {}).get("members"))

    def before(self) -> Iterator["BuiltStep"]:
        """The results that it read, as far as the store still holds them."""
        for item in self.given():
            pin = item["pin"]
            while "declared" in pin:  # by a dataset that has no step
                pin = pin["declared"]
            if pin["form"] == "from" and item["folder"]:
                step = self._input(item["folder"])
                if followed(step.folder / manifest.NAME).is_file():
                    yield step

    def file(self, name: str, shard: str | None) -> Path | None:
        """Where the file lies that its ledger calls `name`, if that is known and it is still there."""
        root, _, rest = name.partition("/")
        shards = self._attributes.get("shards", {})
        attributes = self._of_shard(shard) if shard and shard in shards else self._attributes
        places: list[Path | None] = []
        if root == "work":
            scripts = attributes.get("spec", {}).get("scripts")
            own = self.folder / "shards" / shard if shard else self.folder
            places = [own / rest, nix.real_path(scripts) / rest if scripts else None]
        elif root == "inputs":
            dataset, _, rest = rest.partition("/")
            places = [_inside(attributes.get("inputs", {}).get(dataset), rest)]
        elif root == "source" and (other := re.fullmatch("shards/([^/]+)/(.*)", rest)) and other[1] in shards:
            places = [_inside(self._of_shard(other[1]).get("source"), other[2])]
        else:
            places = [_inside(attributes.get("source") if root == "dataset" else self._whole_source, rest)]
        is_inside = ".." not in Path(rest).parts and not Path(rest).is_absolute()
        return next(
            (followed(path) for path in places if path and is_inside and followed(path).is_file()), None
        )


def _inside(source: dict[str, Any] | None, name: str) -> Path | None:
    if source and name in source.get("links", ()):
        return nix.real_path(source["links"][name])
    return nix.real_path(source["folder"]) / name if source and source["folder"] else None


def steps_to(last: BuiltStep) -> dict[str, BuiltStep]:
    """It and all that led to it, by the names in their manifests."""
    found: dict[str, BuiltStep] = {}
    waiting = [last]
    while waiting:
        step = waiting.pop()
        if (name := step.manifest.dataset) not in found:
            found[name] = step
            waiting += step.before()
    return found

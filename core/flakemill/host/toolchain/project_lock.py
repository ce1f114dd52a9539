"""flakemill.lock.json: the wheels behind a project's `pythonPackages`, for the locked toolchain.

Each distinct list of requirements has an entry of its own, so changing one list moves no other step.
prepare/toolchains/project-lock.nix reads the file, and alone judges whether an entry is stale.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

import msgspec

from flakemill._files import write_json
from flakemill.errors import FormatError
from flakemill.host.toolchain import resolver, version_choice
from flakemill.host.toolchain.locked import Downloads
from flakemill.host.toolchain.package_cache import Package

NAME = "flakemill.lock.json"
FORMAT = 1

Requirements = tuple[str, ...]


class Entry(TypedDict):
    requirements: list[str]
    python: str
    provided: dict[str, str]  # the toolchain's own packages that these requirements lean on
    wheels: list[Package]  # the others, which hide any of the same name in the toolchain


def owners_by_requirements(declared: Mapping[str, Sequence[str]]) -> dict[Requirements, list[str]]:
    grouped: dict[Requirements, list[str]] = {}
    for owner, names in sorted(declared.items()):
        if names:
            grouped.setdefault(tuple(sorted(set(names))), []).append(owner)
    return grouped


def read(path: Path) -> dict[Requirements, Entry]:
    if not path.exists():
        return {}
    try:
        document = json.loads(path.read_bytes())
        if document["format"] == FORMAT:
            entries = msgspec.convert(document["environments"], list[Entry])
            return {tuple(entry["requirements"]): entry for entry in entries}
    except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError) as error:
        raise FormatError(
            f"{path} is damaged, perhaps by a merge. Restore it, or delete it and run `flakemill lock`."
        ) from error
    raise FormatError(f"{path} was written by a newer flakemill. Upgrade flakemill.")


def write(path: Path, entries: Mapping[Requirements, Entry]) -> None:
    write_json(path, {"format": FORMAT, "environments": [entries[key] for key in sorted(entries)]}, indent=2)


def versions(wheels: Iterable[Package]) -> dict[str, str]:
    return {wheel["name"]: wheel["version"] for wheel in wheels}


def resolve(requirements: Requirements, toolchain: Downloads, known: Iterable[Entry]) -> Entry:
    """Keeps the versions in `known` where they fit. A later entry outranks."""
    own = versions(toolchain["wheels"])
    preferred = {
        wheel["name"]: wheel
        for entry in known
        for wheel in entry["wheels"]
        if wheel["name"] not in own or entry["requirements"] == list(requirements)
    }
    wheels = version_choice.choose(requirements, toolchain, resolver.pins(preferred.values()))
    provided = dict(versions(wheels).items() & own.items())
    return Entry(
        requirements=list(requirements),
        python=toolchain["python"],
        provided=dict(sorted(provided.items())),
        wheels=[wheel for wheel in wheels if wheel["name"] not in provided],
    )

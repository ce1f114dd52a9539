"""flakemill.lock.json: the files behind `pythonPackages` and `packages`, for the locked toolchain.

Each distinct list of requirements has an entry of its own, so changing one list moves no other step.
prepare/toolchains/project-lock.nix reads the file, and alone judges whether an entry is stale.
"""

from pathlib import Path

import msgspec
from msgspec import Struct

from flakemill._files import write_json
from flakemill.errors import FormatError
from flakemill.host.toolchain.package_cache import Package

NAME = "flakemill.lock.json"
FORMAT = 1


class PythonEntry(Struct):
    requirements: list[str]
    python: str
    provided: dict[str, str]  # the toolchain's own packages that these requirements lean on
    # The others, which hide any of the same name in the toolchain. One with `buildWith` is a source archive.
    packages: list[Package] = msgspec.field(name="wheels")


class ProgramEntry(Struct):
    requirements: list[str]
    python: str
    glibc: str
    packages: list[Package]  # of conda-forge


class _Versioned(Struct):
    format: int


class ProjectLock(_Versioned, omit_defaults=True):
    environments: list[PythonEntry]
    programs: list[ProgramEntry] = []


def read(path: Path) -> ProjectLock:
    if not path.exists():
        return ProjectLock(FORMAT, [])
    try:
        if msgspec.json.decode(path.read_bytes(), type=_Versioned).format == FORMAT:
            return msgspec.json.decode(path.read_bytes(), type=ProjectLock)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(
            f"{path} is damaged, perhaps by a merge. Restore it, or delete it and run `flakemill lock`."
        ) from error
    raise FormatError(f"{path} was written by a newer flakemill. Upgrade flakemill.")


def write(path: Path, lock: ProjectLock) -> None:
    write_json(path, msgspec.to_builtins(lock), indent=2)

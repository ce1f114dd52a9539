"""Bringing a project's lock up to date with its flake."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from flakemill.errors import BuildError, FetchError
from flakemill.host import nix, output
from flakemill.host.nix import installation
from flakemill.host.project import git_files
from flakemill.host.toolchain import declared, project_lock, resolver, version_choice
from flakemill.host.toolchain.declared import Option, Request
from flakemill.host.toolchain.locked import Downloads
from flakemill.host.toolchain.package_cache import versions
from flakemill.host.toolchain.project_lock import NAME, ProgramEntry, ProjectLock, PythonEntry

LockEntry = TypeVar("LockEntry", bound=PythonEntry | ProgramEntry)
Requirements = tuple[str, ...]


@dataclass
class _Project:
    root: Path
    requests: Mapping[str, Request]

    def owners(self, option: Option) -> dict[Requirements, list[str]]:
        """Who asks for each distinct list."""
        grouped: dict[Requirements, list[str]] = {}
        for owner, request in sorted(self.requests.items()):
            if request[option]:
                grouped.setdefault(tuple(sorted(set(request[option]))), []).append(owner)
        return grouped

    def stale(self, option: Option) -> dict[Requirements, list[str]]:
        """The flake's own library decides. It also refuses URLs, paths and options, which uv would take."""
        found = {}
        for key, owners in self.owners(option).items():
            try:
                declared.toolchains(self.root, [{option: list(key)}])
            except nix.NixError as error:
                if not str(error).endswith("Run `flakemill lock`."):
                    raise BuildError(f"{owners[0]}: {str(error).partition(': ')[2]}") from error
                found[key] = owners
        return found

    def renewed(
        self,
        option: Option,
        old: Sequence[LockEntry],
        resolve: Callable[[Requirements, Sequence[LockEntry]], LockEntry],
    ) -> list[LockEntry]:
        """An entry for each list. `resolve` is given those to take versions from, the most alike last."""
        wanted, stale = self.owners(option), self.stale(option)
        entries: dict[Requirements, LockEntry] = {tuple(entry.requirements): entry for entry in old}
        entries = {key: entries[key] for key in wanted if key in entries and key not in stale}
        # Short lists first, so that the flake's own packages set the versions for the steps that add to them.
        for key in sorted(wanted.keys() - entries.keys(), key=lambda key: (len(key), key)):
            output.note(f"Resolving {', '.join(key)}.")
            known = sorted([*entries.values(), *old], key=lambda it: len(set(key) & set(it.requirements)))
            try:
                entries[key] = resolve(key, known)
            except FetchError as error:
                raise BuildError(
                    f"{', '.join(wanted[key])}: `{option}` cannot be resolved:\n{error}"
                ) from error
        return [entries[key] for key in sorted(entries)]


def _python_entry(
    requirements: Requirements, known: Iterable[PythonEntry], toolchain: Downloads
) -> PythonEntry:
    own = versions(toolchain["wheels"])
    preferred = {
        package["name"]: package
        for entry in known
        for package in entry.packages
        if package["name"] not in own or entry.requirements == list(requirements)
    }
    packages = version_choice.choose(requirements, toolchain, resolver.pins(preferred.values()))
    provided = dict(sorted(versions(packages).items() & own.items()))
    added = [package for package in packages if package["name"] not in provided]
    for package in added:
        name, version = package["name"], package["version"]
        if name in own:
            output.note(f"  {name} {version} takes the place of the toolchain's {own[name]}.")
        if "buildWith" in package:
            output.note(f"  {name} {version} has no wheel that fits, so it will be built from its source.")
    if "torch" in versions(added) and any(name.startswith("nvidia-") for name in versions(added)):
        output.note('  This PyTorch brings gigabytes of CUDA. Without a GPU, add "torch[cpu]" to the list.')
    return PythonEntry(list(requirements), toolchain["python"], provided, added)


def _program_entry(
    requirements: Requirements, known: Iterable[ProgramEntry], toolchain: Downloads
) -> ProgramEntry:
    from flakemill.host.toolchain import conda_forge  # slow to import

    python, glibc = toolchain["python"], resolver.python_and_glibc(toolchain["conda"])[1]
    preferred = [package for entry in known for package in entry.packages]
    return ProgramEntry(
        list(requirements), python, glibc, conda_forge.solve(requirements, python, glibc, preferred)
    )


def _entries(lock: ProjectLock) -> dict[Option, Sequence[PythonEntry | ProgramEntry]]:
    return {"packages": lock.programs, "pythonPackages": lock.environments}


def _pins(lock: ProjectLock) -> set[str]:
    return {
        pin for each in _entries(lock).values() for entry in each for pin in resolver.pins(entry.packages)
    }


def update(root: Path, *, upgrade: bool = False, check: bool = False) -> dict[str, dict[str, str]]:
    """Write the lock, or with `check` fail if it is stale. Returns the versions that each owner gets."""
    installation.ensure_nix()
    path, project = root / NAME, _Project(root, declared.requests(root))
    old = new = project_lock.read(path)
    if check:
        if stale := {
            owner for option in _entries(old) for each in project.stale(option).values() for owner in each
        }:
            raise BuildError(f"{NAME} is stale for {', '.join(sorted(stale))}. Run `flakemill lock`.")
    else:
        if path.exists():
            git_files.track(path)
        [toolchain] = declared.toolchains(root, [{}])
        kept = ProjectLock(project_lock.FORMAT, []) if upgrade else old
        new = ProjectLock(
            project_lock.FORMAT,
            project.renewed("pythonPackages", kept.environments, partial(_python_entry, toolchain=toolchain)),
            project.renewed("packages", kept.programs, partial(_program_entry, toolchain=toolchain)),
        )
    if new != old:
        project_lock.write(path, new)
        git_files.track(path)
        changes = [f"- {pin}" for pin in sorted(_pins(old) - _pins(new))]
        changes += [f"+ {pin}" for pin in sorted(_pins(new) - _pins(old))]
        output.note("\n  ".join([f"Wrote {path}. Commit it.", *changes]))
    else:
        output.note(f"{NAME} is up to date." if project.requests else "This flake has no packages to lock.")

    found: dict[str, dict[str, str]] = {owner: {} for owner in project.requests}
    for option, entries in _entries(new).items():
        for entry in entries:
            for owner in project.owners(option).get(tuple(entry.requirements), ()):
                found[owner] |= versions(entry.packages)
    return found

"""Checking an archive, loading it into the store and writing its project."""

import os
import shutil
from pathlib import Path

import msgspec

from flakemill._files import read_versioned
from flakemill.errors import BuildError, FormatError, MissingFileError
from flakemill.fetch.unpack import unpack
from flakemill.host import nix
from flakemill.host.builds.last_build import project_state
from flakemill.host.handover import archive
from flakemill.host.handover.archive import Index
from flakemill.host.handover.replacing import replace_folder, scratch_beside
from flakemill.host.nix import installation, rebuild_inputs
from flakemill.host.project import git_files


def unpack_checked(file: Path, top: Path) -> Index:
    """Unpack an archive into the new folder `top`, and refuse it unless it is as it was written."""
    if not file.is_file():
        raise MissingFileError(f"There is no file {file}. Name one that `flakemill archive` wrote.")
    unpack(file, str(file.name), top)
    if not (top / archive.INDEX).is_file():
        raise FormatError(f"{file} is not an archive that `flakemill archive` wrote.")
    content = read_versioned(top / archive.INDEX, archive.VERSION, "Get another copy of the archive.")

    def refuse(what: str) -> FormatError:
        return FormatError(f"{file} was altered or damaged: {what}. Get another copy of it.")

    seal = top / archive.SEAL
    if not seal.is_file() or seal.read_bytes() != archive.seal_of(top):
        raise refuse(f"{archive.INDEX} does not match {archive.SEAL}")
    try:
        index = msgspec.convert(content, Index)
    except msgspec.ValidationError as error:
        raise refuse(f"{archive.INDEX} is malformed ({error})") from None
    if differing := dict(archive.hashes_in(top).items() ^ index["hashes"].items()):
        raise refuse(f"{', '.join(sorted(differing))} does not match {archive.INDEX}")
    project = top / archive.PROJECT
    if outward := archive.outward_link(project):
        raise refuse(f"the link {outward} leads outside the project")
    if any(project.rglob(".git")):  # Git would run the programs that its configuration names
        raise refuse("it holds a Git repository")
    if not (project / index["flake"]).resolve().is_relative_to(project.resolve()):
        raise refuse("its flake lies outside the project")
    if not all(path.startswith("/nix/store/") for path in index["paths"]):
        raise refuse("it lists something that is not a store path")
    return index


def restore(file: Path, target: Path) -> Index:
    if os.path.lexists(target) and (target.is_symlink() or not target.is_dir() or any(target.iterdir())):
        raise BuildError(f"{target} is not an empty folder. Name a new one to restore the project into.")
    if target.resolve() == Path.cwd():
        raise BuildError(f"{target} is the current folder, which cannot be replaced. Name a new one.")
    with scratch_beside(target) as scratch:
        index = unpack_checked(file, scratch / "top")
        project = scratch / "top" / archive.PROJECT
        installation.ensure_nix()
        rebuild_inputs.copy_from_cache(scratch / "top" / archive.STORE, index["paths"])
        nix.keep(project_state((target / index["flake"]).resolve()) / "restored", index["paths"])
        _track(project)
        shutil.copy(scratch / "top" / archive.EXPECTED, project / index["flake"])
        replace_folder(project, target)
    return index


def _track(project: Path) -> None:
    """Without a repository of its own, Nix would see none of it inside another, and copy results outside."""
    if shutil.which("git"):
        for arguments in (["init", "--quiet"], ["add", "--force", "--intent-to-add", "."]):
            git_files.change(project, *arguments, advice="Mend that, and restore the archive again.")

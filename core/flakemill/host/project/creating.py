"""Making a new project from the template."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from flakemill.errors import BuildError, InvalidValueError
from flakemill.fetch.src_blocks import nix_string
from flakemill.host import library, output
from flakemill.host.nix import installation
from flakemill.host.project import flakemill_input, git_files

VENDOR = Path("vendor/flakemill")
FLAKE = Path("flake.nix")
WORKFLOW = Path(".github/workflows/datasets.yml")
# The project builds without these, so the user's own may stay.
OPTIONAL = (Path(".gitignore"), WORKFLOW)

Files = dict[Path, bytes]


def _replace(files: Files, name: Path, old: str, new: str) -> None:
    before, after = files[name].split(old.encode())
    files[name] = before + new.encode() + after


def _set_input(files: Files, name: str, address: str) -> None:
    placeholder = 'inputs.flakemill.url = "git+file:///path/to/flakemill";'
    _replace(files, FLAKE, placeholder, f"inputs.{name}.url = {nix_string(address)};")


def _vendor(files: Files) -> None:
    """A plain import, as a flake input with a relative path needs Nix 2.26."""
    root = library.folder()
    files |= {VENDOR / name: (root / name).read_bytes() for name in library.files(root)}
    files[Path("flake.lock")] = files[VENDOR / "flake.lock"]
    nixpkgs = json.loads(files[Path("flake.lock")])["nodes"]["nixpkgs"]["original"]
    _set_input(files, "nixpkgs", "{type}:{owner}/{repo}/{ref}".format_map(nixpkgs))
    _replace(
        files, FLAKE, "Where flakemill comes from. flake.lock pins it.", "Only for the nixpkgs toolchain."
    )
    definition = f"flakemill.lib.mkFlake = import ./{VENDOR}/prepare {{ inherit nixpkgs; }};"
    _replace(files, FLAKE, "{ flakemill, ... }:", f"{{ nixpkgs, ... }}:\n    let\n      {definition}\n    in")
    _replace(files, WORKFLOW, "$(nix flake archive --json | jq -r .inputs.flakemill.path)", str(VENDOR))


def _project_files(address: str | None, toolchain: str) -> Files:
    template = library.folder() / "prepare" / "template"
    files = {file.relative_to(template): file.read_bytes() for file in library.files_under(template)}
    _replace(files, FLAKE, 'toolchain = "locked";', f'toolchain = "{toolchain}";')
    if address is None:
        _vendor(files)
    else:
        _set_input(files, "flakemill", address)
    return files


def _is_taken(folder: Path, name: Path) -> bool:
    parents = [folder / parent for parent in name.parents]
    return os.path.lexists(folder / name) or any(os.path.lexists(it) and not it.is_dir() for it in parents)


def _write(folder: Path, files: Files) -> None:
    """All of the files, or none."""
    made: list[Path] = []
    try:
        for name, content in files.items():
            for parent in reversed((folder / name).parents):
                if not parent.exists():
                    parent.mkdir()
                    made.append(parent)
            with (folder / name).open("xb") as file:
                made.append(folder / name)
                file.write(content)
    except BaseException:
        for path in reversed(made):
            with suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()
        raise


def create(folder: Path, source: str | None, toolchain: str | None) -> str:
    """Overwrites nothing. Returns where the project takes flakemill from, in words."""
    if shutil.which("git") is None:
        raise BuildError("A flake lives in a Git repository, and Git is not installed. Install it.")
    address = flakemill_input.installed() if source is None else flakemill_input.given(source)
    files = _project_files(address, toolchain or ("locked" if installation.supports_locked() else "nixpkgs"))
    taken = [name for name in files if _is_taken(folder, name)]
    if blocking := [name for name in taken if name not in OPTIONAL]:
        blocked = folder if os.path.lexists(folder) and not folder.is_dir() else folder / blocking[0]
        raise InvalidValueError(f"{blocked} is in the way, so nothing was written. Choose another folder.")
    for name in taken:
        output.note(f"Kept your {name}.")
        del files[name]

    _write(folder, files)
    advice = f"The project is in {folder}. Nix sees only the files that Git tracks, so add them yourself."
    if git_files.repository(folder) is None:
        git_files.change(folder, "init", "--quiet", "--initial-branch=main", advice=advice)
    git_files.change(folder, "add", "--force", "--", *map(str, files), advice=advice)
    return address or f"a copy in {VENDOR}"

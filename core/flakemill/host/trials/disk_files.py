"""The flake as it would be if Git tracked all that its steps read."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from flakemill._files import sha256_of
from flakemill.host.project import git_files, unseen_files

_OWN_FILES = ("flake.nix", "flake.lock", "flakemill.lock.json", "flakemill.frozen.json")
_LARGEST_HASHED = 1 << 20


def top_of(root: Path) -> Path:
    """The folder that Nix copies."""
    return git_files.repository(root) or root


def names(root: Path, top: Path, read: Iterable[tuple[str, bool]]) -> list[str]:
    """Its files, relative to `top`. `read` has the paths that steps read, with whether as a source."""
    starts = [top]
    if (top / ".git").exists():
        index = git_files.index(top)
        starts = [top / name for name in (*index, *unseen_files.untracked(top, index, read))]
        starts += [root / name for name in _OWN_FILES]
    return sorted({str(file.relative_to(top)) for start in starts for file in files_at(start)})


def files_at(path: Path) -> Iterator[Path]:
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            yield from files_at(child) if child.name not in (".git", "__pycache__") else ()


def version_of(file: Path) -> str:
    """Changes when the file does. A large one goes by its times, of which no program can set the second."""
    if file.is_symlink():
        return str(file.readlink())
    status = file.stat()
    if status.st_size <= _LARGEST_HASHED:
        return f"{status.st_mode} {sha256_of(file)}"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def copy(top: Path, names: Iterable[str], target: Path, spoilt: Collection[str] = ()) -> None:
    """The files that are `spoilt` get another content."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if name in spoilt:
            (target / name).write_text("not what was here")
        else:
            shutil.copy(top / name, target / name, follow_symlinks=False)
    if (top / ".git").exists():
        advice = f"Check that {target.parent} can be written to."
        git_files.change(target, "init", "--quiet", advice=advice)
        git_files.change(target, "add", "--intent-to-add", "--force", ".", advice=advice)

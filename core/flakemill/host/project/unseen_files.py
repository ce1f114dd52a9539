"""Where Git hands Nix other files than the user sees.

Which files those are depends on Nix's version and on whether the tree is clean. So the disk is compared with
Nix's own copy of the flake, and Git is asked only for the cause of a difference.
"""

import filecmp
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flakemill._sequences import listed
from flakemill.errors import BuildError
from flakemill.host import nix
from flakemill.host.project import git_files
from flakemill.host.project.plan import Declaration, Plan, family_of

_LISTED = 8
_ABSENT = re.compile(r"(\S+): (?:`(.*)` does not exist|the folder .*/nix/store/[^/]+/(.*) holds no files)")
_POINTER, _LONGEST_POINTER = b"version https://git-lfs.", 1024
# What editors and file managers leave behind.
_LITTER = re.compile(r"\.(DS_Store|cache|ipynb_checkpoints)|Thumbs\.db|\..*\.sw[a-p]|.*~|\.#.*|#.*#")
_PIN = "keep the data outside Git, and declare it with `flakemill pin FOLDER`"
_AS_IT_IS = "Give it `{}` in .gitattributes, then run: git add --renormalize {{paths}}"

# Each cause, as its message.
_UNTRACKED = "Git does not track {names}, so Nix cannot see it. Move it away, or run: git add -N {paths}"
_IGNORED = _UNTRACKED.replace("-N", "-N -f")
_REPOSITORY = (
    "{names} is a Git submodule or repository of its own, so Nix cannot see its files. Track them in this "
    f"repository, put `inputs.self.submodules = true;` in flake.nix (Nix 2.27 or later), or {_PIN}."
)
_LFS = (
    "{names} is in Git LFS, and Nix sees a pointer in place of its content. Put `inputs.self.lfs = true;` "
    f"in flake.nix (Nix 2.27 or later), or run `git lfs pull`, {_PIN}."
)
_SPARSE = (
    "{names} is left out of this sparse checkout, so Nix builds with it or without it, as the tree is clean "
    "or not. Run: git sparse-checkout disable, or git update-index --no-skip-worktree {paths}"
)
_LINK = (
    "{name} is a link to {target}, which Nix cannot follow, as it sees only the files of this repository. "
    f"Put the file in the link's place, or {_PIN}."
)
_EXPORT = "{names} has `export-ignore` in .gitattributes, so Nix cannot see it. Remove that attribute."
_ASSUMED = "Git is told to overlook your changes to {names}, so Nix sees an older version. Run: "
_UNCHANGED = _ASSUMED + "git update-index --no-assume-unchanged {paths}"
_SKIPPED = _ASSUMED + "git update-index --no-skip-worktree {paths}"
_LINE_ENDS = (
    "Git converts the line ends of {names}, so Nix sees other bytes than you do. " + _AS_IT_IS.format("-text")
)
_FILTERED = "Git filters or converts {names}, so Nix sees other content than you do. " + _AS_IT_IS.format(
    "-filter -ident -export-subst -working-tree-encoding"
)


@dataclass(frozen=True)
class _Views:
    """A repository as the disk, Git's index and Nix have it. Names are relative to `top`."""

    top: Path
    copy: Path | None  # None before an evaluation
    index: dict[str, str]  # as git_files.index gives it

    @cached_property
    def _ignored(self) -> set[str]:
        return git_files.ignored(self.top)

    def causes(self, start: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for name in self._walk(start):
            if cause := self.cause(name):
                found[cause].append(name)
        return found

    def _walk(self, start: str) -> Iterator[str]:
        """The files at or below `start`, those that its links lead to, and folders that Nix skips whole."""
        waiting, seen = [start], set()
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            path = self.top / name
            if name == start and (outer := self._skipped_repository(Path(name).parents)):
                yield outer
            elif path.is_symlink():
                yield name
                if (target := Path(os.path.realpath(path))).is_relative_to(self.top) and target.exists():
                    waiting.append(str(target.relative_to(self.top)))
            elif path.is_dir() and name != start and name in self._ignored:
                yield name
            elif path.is_dir() and not self._skipped_repository([Path(name)]):
                inner = sorted(set(os.listdir(path)) - {".git", "__pycache__"}, reverse=True)  # noqa: PTH208
                waiting += [str(Path(name, each)) for each in inner]
            elif path.exists():
                yield name

    def _skipped_repository(self, folders: Iterable[Path]) -> str | None:
        for name in (str(folder) for folder in folders if folder != Path()):
            if self.index.get(name) == git_files.SUBMODULE or (self.top / name / ".git").exists():
                return None if self.copy and any((self.copy / name).glob("*")) else name
        return None

    def cause(self, name: str) -> str | None:
        mine, state = self.top / name, self.index.get(name)
        if mine.is_dir() and not mine.is_symlink() and name not in self._ignored:
            return _REPOSITORY
        theirs = self.copy / name if self.copy else None
        if theirs is None or not os.path.lexists(theirs):
            if state is None:
                is_ignored = not self._ignored.isdisjoint([name, *map(str, Path(name).parents)])
                return _IGNORED if is_ignored else _UNTRACKED
            if theirs is None:
                return _LFS if _is_pointer(mine) else None
            return _EXPORT
        if mine.is_symlink() or theirs.is_symlink():
            is_same = mine.is_symlink() == theirs.is_symlink() and mine.readlink() == theirs.readlink()
        elif _is_pointer(theirs):
            return _LFS
        else:
            is_same = filecmp.cmp(mine, theirs, shallow=False)
        if is_same:
            return None
        if state in (git_files.ASSUMED, git_files.SKIPPED):
            return _UNCHANGED if state == git_files.ASSUMED else _SKIPPED
        return _LINE_ENDS if _start_of(mine) == _start_of(theirs) else _FILTERED

    def message(self, where: str, cause: str, names: list[str]) -> str:
        paths = [os.path.relpath(self.top / name) for name in names]
        if paths[_LISTED:]:
            folder = shlex.quote(os.path.relpath(self.top / os.path.commonpath(names)))
            given = f"$(git ls-files {folder})" if "update-index" in cause else folder
        else:
            given = shlex.join(paths)
        return where + cause.format(names=listed(paths, _LISTED), paths=given)


def _is_pointer(file: Path) -> bool:
    return (
        file.is_file() and file.stat().st_size < _LONGEST_POINTER and file.read_bytes().startswith(_POINTER)
    )


def _start_of(file: Path) -> bytes:
    """Enough to tell converted line ends from other changes."""
    with file.open("rb") as content:
        return content.read(1 << 20).replace(b"\r", b"")[: 1 << 18]


def require_tracked(top: Path, path: Path, where: str = "") -> None:
    views = _Views(top, None, git_files.index(top))
    for cause, names in views.causes(str(path.relative_to(top))).items():
        raise BuildError(views.message(where, cause, names))


def absent_path(message: str) -> tuple[str, str] | None:
    """The option and the repository's path for want of which an evaluation failed."""
    absent = _ABSENT.search(message)
    if absent is None or Path(path := absent[2] or absent[3]).is_absolute():
        return None
    return absent[1], path


def untracked(top: Path, index: dict[str, str], read: Iterable[tuple[str, bool]]) -> Iterator[str]:
    """What `check` would ask to have added, below paths such as `read_by` gives."""
    views = _Views(top, None, index)
    for start, is_source in read:
        for cause, names in views.causes(start).items():
            yield from (name for name in names if name not in index and _matters(name, cause, is_source))


def explain_evaluation(root: Path, message: str) -> None:
    """Raise a better error if an evaluation failed for want of a file that Git did not hand over."""
    top = git_files.repository(root)
    if top is None:
        return
    require_tracked(top, root / "flake.nix")
    for name in git_files.index(top):
        if (link := top / name).is_symlink() and not _leads_into(link, top):
            target = link.readlink()
            if f"/{target.name}'" in message or f"`{name}`" in message:
                raise BuildError(_LINK.format(name=name, target=target))
    if absent := absent_path(message):
        option, start = absent
        require_tracked(top, top / start, f"{option}: ")
        views = _Views(top, None, git_files.index(top))
        states = {state for name, state in views.index.items() if Path(name).is_relative_to(start)}
        if git_files.SKIPPED in states or (states and (top / start).exists()):
            cause = _EXPORT if (top / start).exists() else _SPARSE
            raise BuildError(views.message(f"{option}: ", cause, [start]))


def _leads_into(link: Path, top: Path) -> bool:
    return link.exists() and not link.readlink().is_absolute() and link.resolve().is_relative_to(top)


def check(root: Path, plan: Plan, owners: Iterable[str] | None = None) -> None:
    """Fail unless the copy that Nix evaluated has all that the nodes read just as the disk has it."""
    top = git_files.repository(root)
    if top is None:
        return
    nodes = {owner: plan.nodes[owner] for owner in owners or plan.nodes}
    copy = nix.real_path(plan.flake) if plan.flake else None
    views = _Views(top, copy if copy and copy.is_dir() else None, git_files.index(top))
    sparse: dict[str, list[str]] = defaultdict(list)
    for name, state in views.index.items():
        if state == git_files.SKIPPED and not os.path.lexists(top / name):
            for folder in (name, *map(str, Path(name).parents)):
                sparse[folder].append(name)

    messages = []
    for (start, is_source), where in read_by(nodes).items():
        for cause, names in (views.causes(start) | {_SPARSE: sparse[start]}).items():
            if names := [name for name in names if _matters(name, cause, is_source)]:
                messages.append(views.message(where, cause, names))

    beside = root.relative_to(top)
    for name in views.index:
        is_read = name.endswith(".nix") or (name.endswith(".json") and Path(name).parent == beside)
        if is_read and (top / name).is_file() and (own := views.cause(name)):
            messages.append(views.message("", own, [name]))
    if messages:
        raise BuildError("\n".join(messages))


def read_by(nodes: Mapping[str, Declaration]) -> dict[tuple[str, bool], str]:
    """The repository's paths that the nodes read, with whether as a source, and an option that names each."""
    found = {}
    for owner, node in nodes.items():
        step, src = node.step, node.src
        if step and step.directory_path:
            found[step.directory_path, False] = f"{node.option}.directoryPath: "
        for folder in step.python_path if step else []:
            found[folder, False] = f"{node.option}.pythonPath: "
        if node.check_scripts:
            found[node.check_scripts, False] = f"{family_of(owner)}.checks.directoryPath: "
        if src and src["form"] == "local":
            found[src["path"], True] = f"{family_of(owner)}.src: "
    return {key: where for key, where in found.items() if not Path(key[0]).is_absolute()}  # as with --src


def _matters(name: str, cause: str, is_source: bool) -> bool:
    if cause in (_UNTRACKED, _IGNORED) and any(map(_LITTER.fullmatch, Path(name).parts)):
        return False
    if cause != _IGNORED:
        return True
    # Data is often ignored by a broad pattern. Among scripts, that is how a trial's outputs are set aside.
    return Path(name).name[0] != "." if is_source else name.endswith((".py", ".pyx", ".sh"))

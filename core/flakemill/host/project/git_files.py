"""Files that are on disk but unknown to Git, and so invisible to a flake."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from flakemill.errors import BuildError
from flakemill.host.project.plan import Declaration, Step

_LISTED = 8
_ABSENT = re.compile(r"(\S+): `(.*)` does not exist, or Git does not track it")


def _git(folder: Path, *arguments: str) -> str | None:
    if shutil.which("git") is None:
        return None
    done = subprocess.run(["git", "--literal-pathspecs", *arguments], cwd=folder, capture_output=True)
    return os.fsdecode(done.stdout) if done.returncode == 0 else None


def repository(root: Path) -> Path | None:
    top = _git(root, "rev-parse", "--show-toplevel")
    return Path(top.removesuffix("\n")) if top else None


def head(root: Path) -> tuple[str | None, bool]:
    """The commit that is checked out, and whether tracked files differ from it."""
    commit = _git(root, "rev-parse", "--verify", "--quiet", "HEAD")
    return commit and commit.strip(), bool(_git(root, "status", "--porcelain", "--untracked-files=no"))


def commit_of(root: Path, revision: str) -> str:
    commit = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not commit:
        raise BuildError(
            f"--since: Git knows no commit `{revision}` in {root}. `git log --oneline` lists them."
        )
    return commit.strip()


def has_commit(folder: Path, commit: str) -> bool:
    return _git(folder, "cat-file", "-e", "--end-of-options", commit) is not None


def text_at(root: Path, commit: str, name: str) -> str:
    return _git(root, "show", f"{commit}:./{name}") or ""


def tracked(top: Path) -> list[str]:
    return (_git(top, "ls-files", "-z") or "").split("\0")[:-1]


def track(path: Path) -> None:
    """Nix sees only what Git tracks. It does the same for its own flake.lock."""
    _git(path.parent, "add", "--intent-to-add", "--force", "--", path.name)


def untracked(top: Path, path: str, *, ignored_too: bool = False) -> list[Path]:
    """Untracked files at or below `path`, which is relative to the repository `top`."""
    flags = [] if ignored_too else ["--exclude-standard"]
    listing = _git(top, "ls-files", "-z", "--others", *flags, "--", path) or ""
    return [top / name for name in listing.split("\0") if name and "__pycache__" not in name]


def advice(files: Sequence[Path]) -> str:
    names = [os.path.relpath(file) for file in files]
    shown = ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED} more" if names[_LISTED:] else "")
    to_add = names if len(names) <= _LISTED else [os.path.relpath(os.path.commonpath(files))]
    force = (
        " -f"
        if _git(files[0].parent, "--no-literal-pathspecs", "check-ignore", *map(str, files[:_LISTED]))
        else ""
    )
    return f"Git does not track {shown}, so Nix cannot see it. Run: git add -N{force} {shlex.join(to_add)}"


def explain_evaluation(root: Path, message: str) -> None:
    """Raise a better error if an evaluation failed for want of an untracked file."""
    top = repository(root)
    if top is None:
        return
    if files := untracked(top, str(root / "flake.nix"), ignored_too=True):
        raise BuildError(advice(files))
    if (absent := _ABSENT.search(message)) and (files := untracked(top, absent[2], ignored_too=True)):
        raise BuildError(f"{absent[1]}: {advice(files)}")


def check(root: Path, nodes: Mapping[str, Declaration]) -> list[str]:
    """Refuse a step whose commands name an untracked script. Return warnings about other untracked files."""
    top = repository(root)
    if top is None:
        return []
    warnings = []
    for owner, node in nodes.items():
        step, src = node["step"], node["src"]
        if step and step["directoryPath"]:
            option = f"{node['option']}.directoryPath"
            folder = top / step["directoryPath"]
            hidden = untracked(top, step["directoryPath"], ignored_too=True)
            if run := [file for file in hidden if _is_script_of(step, file.relative_to(folder))]:
                raise BuildError(f"{option}: {advice(run)}")
            if hidden and (files := untracked(top, step["directoryPath"])):
                warnings.append(f"{option}: {advice(files)}")
        # Ignored files too: data is often ignored, and a source that lacks some would go unnoticed.
        if src and src["form"] == "local" and not Path(src["path"]).is_absolute():
            files = [file for file in untracked(top, src["path"], ignored_too=True) if file.name[0] != "."]
            if files:
                warnings.append(f"{owner}.src: {advice(files)}")
    return warnings


def _is_script_of(step: Step, name: Path) -> bool:
    # By suffix, since the commands also name outputs, which a trial run may have left lying there.
    is_code = name.suffix in {".py", ".pyx", ".sh"}
    return (
        is_code and re.search(rf"(?<![\w.-]){re.escape(str(name))}(?![\w.-])", step["commands"]) is not None
    )

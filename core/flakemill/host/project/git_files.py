"""Asking Git about a project's repository."""

import os
import shutil
import subprocess
from pathlib import Path

from flakemill.errors import BuildError

SUBMODULE, ASSUMED, SKIPPED = "160000", "h", "S"


def _git(folder: Path, *arguments: str) -> str | None:
    if shutil.which("git") is None:
        return None
    command = ["git", "--literal-pathspecs", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    return os.fsdecode(done.stdout) if done.returncode == 0 else None


def change(folder: Path, *arguments: str, advice: str) -> None:
    """Run a command of Git's that has to succeed."""
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise BuildError(f"`git {arguments[0]}` failed: {done.stderr.strip()}\n{advice}")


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


def track(path: Path) -> None:
    """Nix sees only what Git tracks. It does the same for its own flake.lock."""
    _git(path.parent, "add", "--intent-to-add", "--force", "--", path.name)


def index(top: Path) -> dict[str, str]:
    """Each tracked path's state: one of the three above, or else another letter of `git ls-files -v`."""
    entries = [
        line.split("\t", 1) for line in (_git(top, "ls-files", "-z", "-v", "--stage") or "").split("\0")[:-1]
    ]
    return {
        name: SUBMODULE if SUBMODULE in about.split() else about[0].replace("s", SKIPPED)
        for about, name in entries
    }


def ignored(top: Path) -> set[str]:
    """The untracked files that Git ignores. A folder stands for all that is in it."""
    listed = _git(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or ""
    return {name.removesuffix("/") for name in listed.split("\0")[:-1]}

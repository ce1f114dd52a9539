"""`--out DIR`: a plain copy of a result, which any program can read."""

import os
import shutil
from pathlib import Path

from flakemill._files import partial_beside, sha256_of
from flakemill.artifacts import manifest
from flakemill.builder.workspace import entries
from flakemill.errors import BuildError, FlakemillError
from flakemill.host import nix


def require_replaceable(target: Path) -> None:
    """Only an empty folder, or an earlier copy that nobody has changed, may be replaced."""
    if not os.path.lexists(target):
        return
    if target.is_dir() and not target.is_symlink():
        try:
            listed = manifest.read_manifest(target)["files"]
            present = [
                path for path in entries(target) if path != target / manifest.NAME and not path.is_dir()
            ]
        except FlakemillError:
            listed, present = {}, list(target.iterdir())
        hashes = {target / name: entry["sha256"] for name, entry in listed.items()}
        if all(path in hashes and sha256_of(path) == hashes[path] for path in present):
            return
    raise BuildError(
        f"--out: {target} holds something other than an unchanged result, which would be lost. "
        "Name a new folder, or remove this one."
    )


def _copy(source: Path, target: Path) -> None:
    # In a private store, a link names the path that its target has inside the sandbox.
    while source.is_symlink():
        link = source.readlink()
        source = nix.real_path(str(link)) if link.is_absolute() else source.parent / link
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            _copy(child, target / child.name)
    else:
        shutil.copyfile(source, target)
        if os.access(source, os.X_OK):
            target.chmod(0o755)


def export(path: str, target: Path) -> None:
    """Copy a store path to `target`, which appears whole or not at all."""
    require_replaceable(target)
    target = Path(os.path.abspath(target))  # noqa: PTH100  (it may end in "..")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_beside(target)
    try:
        _copy(nix.real_path(path), partial)
        shutil.rmtree(target, ignore_errors=True)
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)

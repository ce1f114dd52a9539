"""`--out DIR`: a plain copy of a result, which any program can read."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from flakemill.host import nix
from flakemill.host.handover.replacing import replace_folder, require_replaceable, scratch_beside
from flakemill.results.checked import followed
from flakemill.results.history import PRIVATE_FILES, for_sharing, with_history
from flakemill.results.manifest import NAME, Manifest


def copy_file(source: Path, target: Path) -> None:
    """A writable copy."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    if os.access(source, os.X_OK):
        target.chmod(0o755)


def _copy_folder(source: Path, target: Path, left_out: Collection[str] = ()) -> None:
    """With no links. A result, also one entry's of a training, gets the manifest that may be shared."""
    target.mkdir()
    if not left_out and (stored := followed(source / NAME)).is_file():
        manifest = Manifest.read(stored.parent)
        if not manifest.is_shared and not manifest.export:  # as a source that is another's export is
            for_sharing(with_history(manifest, stored.resolve().parent)).write(target)
            left_out = PRIVATE_FILES
    for child in source.iterdir():
        if child.name in left_out:
            continue
        if followed(child).is_dir():
            _copy_folder(followed(child), target / child.name, left_out)
        else:
            copy_file(followed(child), target / child.name)


def copy_result(path: str, target: Path) -> None:
    """Copy a store path to `target`, which appears whole or not at all."""
    with scratch_beside(target) as scratch:
        _copy_folder(nix.real_path(path), scratch / "copy")
        require_replaceable(target)
        replace_folder(scratch / "copy", target)

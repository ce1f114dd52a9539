"""`--out DIR`: a plain copy of a result, which any program can read."""

import os
import shutil
from pathlib import Path

from flakemill.host import nix
from flakemill.host.handover.folder_check import require_replaceable
from flakemill.host.handover.replacing import replace_folder, scratch_beside
from flakemill.results.checked import followed


def copy_out(source: Path, target: Path) -> None:
    """A writable copy of a file or a folder in the store, with no links in it."""
    source = followed(source)
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            copy_out(child, target / child.name)
    else:
        shutil.copyfile(source, target)
        if os.access(source, os.X_OK):
            target.chmod(0o755)


def copy_result(path: str, target: Path) -> None:
    """Copy a store path to `target`, which appears whole or not at all."""
    with scratch_beside(target) as scratch:
        copy_out(nix.real_path(path), scratch / "copy")
        require_replaceable(target)
        replace_folder(scratch / "copy", target)

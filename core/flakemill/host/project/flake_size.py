"""Nix copies a whole flake into the store after every edit, so data inside it fills the disk."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flakemill.host import output
from flakemill.host.project import git_files

_LARGEST = 25_000_000


def warn_if_large(root: Path) -> None:
    top = git_files.repository(root)
    names: Iterable[str] = git_files.index(top) if top else _files_below(root)
    sizes: Counter[str] = Counter()
    for name in names:
        with suppress(OSError):  # Git still lists a deleted file
            sizes[name.partition("/")[0]] += os.lstat(f"{top or root}/{name}").st_size
    if sizes.total() > _LARGEST:
        [(largest, size)] = sizes.most_common(1)
        output.warning(
            f"this flake holds {sizes.total() / 1e6:,.0f} MB ({size / 1e6:,.0f} MB in {largest}), "
            "and Nix stores all of it again after every edit. Keep large data outside the flake and Git, "
            f"and declare it with the block that `flakemill pin {shlex.quote('/path/to/' + largest)}` prints."
        )


def _files_below(root: Path) -> Iterable[str]:
    for folder, _, files in os.walk(root):
        yield from (str(Path(folder, name).relative_to(root)) for name in files)

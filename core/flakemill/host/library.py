"""flakemill's Nix library and the core's source, which every installation carries.

setup.py and Nix run this file before the package exists, so it imports nothing from flakemill.
"""

import re
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path

_CARRIED = "_flake"
# What builds, editors and file managers leave in a checkout.
_LITTER = re.compile(r"__pycache__|.*\.(egg-info|so|c|orig|swp)|.*[~#]|\.(?!git(hub|ignore)$).*")


def folder() -> Path:
    """The copy inside the installed package, or else the checkout."""
    here = Path(__file__).absolute()
    return here.with_name(_CARRIED) if here.with_name(_CARRIED).is_dir() else here.parents[3]


def files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not _LITTER.fullmatch(child.name):
            yield from files_under(child)


def files(root: Path) -> list[Path]:
    """The library's files, relative to `root`."""
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    tops = project["tool"]["flakemill"]["library"]
    return [file.relative_to(root) for top in tops for file in files_under(root / top)]


def install(root: Path, site_packages: Path) -> None:
    """Lay out the package, with the library inside it and without its compiled modules."""
    for name in files(root):
        targets = [site_packages / "flakemill" / "host" / _CARRIED / name]
        if name.is_relative_to("core"):
            targets.append(site_packages / name.relative_to("core"))
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, target)
            if (root / name).stat().st_mode & 0o100:
                target.chmod(0o755)

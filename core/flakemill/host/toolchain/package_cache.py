"""Downloading the locked toolchain's files into the user's cache, through py-rattler and pip.

Both honour the user's mirrors, so a lock needs to hold names and hashes only.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NotRequired, TypedDict

from flakemill._files import cache_folder, sha256_of
from flakemill.errors import FetchError


class Package(TypedDict):
    """A conda package or a wheel, as a lock describes it."""

    name: str
    version: str
    file: str
    sha256: str
    subdir: NotRequired[str]
    path: NotRequired[str]  # in the Nix store


class CondaTree(TypedDict):
    """Conda packages, merged into one store path."""

    name: str
    path: str
    packages: list[Package]
    exclude: list[str]


def folder() -> Path:
    return cache_folder() / "downloads"


def cached(package: Package) -> Path:
    return folder() / package["sha256"] / package["file"]


def is_cached(package: Package) -> bool:
    return cached(package).is_file() and sha256_of(cached(package)) == package["sha256"]


def _scratch() -> tempfile.TemporaryDirectory[str]:
    folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=folder(), prefix=".partial-")


def _keep(download: Path, package: Package) -> None:
    if not download.is_file() or sha256_of(download) != package["sha256"]:
        raise FetchError(
            f"{package['file']} does not have the SHA-256 that the lock names. "
            "A mirror or a proxy may have changed it. Try again, or use another mirror."
        )
    cached(package).parent.mkdir(exist_ok=True)
    download.replace(cached(package))


def fetch_conda(package: Package) -> None:
    import asyncio  # slow, and every build loads this module

    from rattler import Channel, Config
    from rattler.networking import Client
    from rattler.package_streaming import download_to_path

    async def download(target: Path) -> None:
        channel = Channel(os.environ.get("FLAKEMILL_CONDA_CHANNEL") or "conda-forge")
        client = Client.from_config(Config.load_from_default_locations("flakemill"))
        await download_to_path(client, f"{channel.base_url}{package['subdir']}/{package['file']}", target)

    with _scratch() as scratch:
        target = Path(scratch, package["file"])
        try:
            asyncio.run(download(target))
        except Exception as error:  # py-rattler's errors have no base class
            raise FetchError(
                f"Could not download {package['file']} from conda-forge: {error}\n"
                "To use a mirror, set FLAKEMILL_CONDA_CHANNEL to the URL of its conda-forge channel."
            ) from error
        _keep(target, package)


def pip_target(python: str, platforms: Iterable[str]) -> list[str]:
    """pip's options for choosing wheels for the toolchain's Python, whichever Python runs pip."""
    options = ["--only-binary=:all:", "--implementation=cp", f"--python-version={python}"]
    return options + [f"--platform={platform}" for platform in platforms]


def pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")


def fetch_wheels(wheels: Sequence[Package], python: str) -> None:
    platforms = {tag for wheel in wheels for tag in Path(wheel["file"]).stem.rpartition("-")[2].split(".")}
    with _scratch() as scratch:
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text(
            "".join(f"{each['name']}=={each['version']} --hash=sha256:{each['sha256']}\n" for each in wheels)
        )
        options = ["--quiet", "--no-deps", "--no-cache-dir", *pip_target(python, sorted(platforms))]
        done = pip("download", *options, "--dest", scratch, "--requirement", str(requirements))
        if done.returncode != 0:
            raise FetchError(
                f"pip could not download the toolchain's wheels:\n{done.stderr.strip()[-2000:]}\n"
                "To use a mirror, set PIP_INDEX_URL."
            )
        for wheel in wheels:
            _keep(Path(scratch, wheel["file"]), wheel)


def unpack_conda(package: Package, tree: Path, exclude: Sequence[str]) -> None:
    """Merge a cached package into `tree`, without the paths that match a pattern in `exclude`."""
    from rattler.package_streaming import extract

    def move(source: Path, name: str) -> None:
        if any(fnmatchcase(name, pattern) for pattern in exclude):
            return
        if source.is_dir() and not source.is_symlink():
            for child in source.iterdir():
                move(child, f"{name}/{child.name}".removeprefix("/"))
        else:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, tree / name)

    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        try:
            extract(cached(package), Path(scratch))
        except Exception as error:
            raise FetchError(f"Could not unpack {package['file']} in {tree.parent}: {error}") from error
        move(Path(scratch), "")

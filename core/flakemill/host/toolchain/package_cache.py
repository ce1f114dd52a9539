"""Downloading the locked toolchain's files into the user's cache, through py-rattler and pip.

Both honour the user's mirrors, so a lock needs to hold names and hashes only.
"""

import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict
from urllib.parse import unquote, urlsplit

from flakemill._files import cache_folder, sha256_of
from flakemill.errors import FetchError

if TYPE_CHECKING:
    from rattler import Channel

CONDA_MIRROR = "To use a mirror, set FLAKEMILL_CONDA_CHANNEL to the URL of its conda-forge channel."


class Package(TypedDict):
    """A conda package, a wheel or a source archive, as a lock describes it."""

    name: str
    version: str
    file: str
    sha256: str
    subdir: NotRequired[str]  # only a conda package has it
    buildWith: NotRequired[list["Package"]]  # only a source archive has it: the wheels that build it
    path: NotRequired[str]  # in the Nix store


class CondaTree(TypedDict):
    """Conda packages, merged into one store path."""

    name: str
    path: str
    packages: list[Package]
    exclude: list[str]


def versions(packages: Iterable[Package]) -> dict[str, str]:
    return {package["name"]: package["version"] for package in packages}


def folder() -> Path:
    return cache_folder() / "downloads"


def cached(package: Package) -> Path:
    """The file has the name of its store path, which may hold no `!`."""
    return folder() / package["sha256"] / package["file"].replace("!", "_")


def is_cached(package: Package) -> bool:
    return cached(package).is_file() and sha256_of(cached(package)) == package["sha256"]


def scratch() -> tempfile.TemporaryDirectory[str]:
    folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=folder(), prefix=".partial-")


def keep(download: Path, package: Package) -> None:
    if not download.is_file() or sha256_of(download) != package["sha256"]:
        raise FetchError(
            f"{package['file']} does not have the SHA-256 that the lock names. "
            "A mirror or a proxy may have changed it. Try again, or use another mirror."
        )
    cached(package).parent.mkdir(exist_ok=True)
    download.replace(cached(package))


def file_at(url: str) -> Path:
    """The file that a `file:` URL names. A mirror may be a folder."""
    return Path(unquote(urlsplit(url).path))


def conda_channel() -> "Channel":
    from rattler import Channel

    return Channel(os.environ.get("FLAKEMILL_CONDA_CHANNEL") or "conda-forge")


def fetch_conda(package: Package) -> None:
    import asyncio  # slow, and every build loads this module

    from rattler import Config
    from rattler.networking import Client
    from rattler.package_streaming import download_to_path

    async def download(target: Path) -> None:
        client = Client.from_config(Config.load_from_default_locations("flakemill"))
        url = f"{conda_channel().base_url}{package['subdir']}/{package['file']}"
        if url.startswith("file:"):
            shutil.copyfile(file_at(url), target)
        else:
            await download_to_path(client, url, target)

    with scratch() as partial:
        target = Path(partial, package["file"])
        try:
            asyncio.run(download(target))
        except Exception as error:  # py-rattler's errors have no base class
            raise FetchError(
                f"Could not download {package['file']} from conda-forge: {error}\n{CONDA_MIRROR}"
            ) from error
        keep(target, package)


def pip_target(python: str, platforms: Iterable[str]) -> list[str]:
    """pip's options for choosing wheels for the toolchain's Python, whichever Python runs pip."""
    options = ["--only-binary=:all:", "--implementation=cp", f"--python-version={python}"]
    return options + [f"--platform={platform}" for platform in platforms]


def pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")


def fetch_wheels(wheels: Sequence[Package], python: str) -> None:
    platforms = {tag for wheel in wheels for tag in Path(wheel["file"]).stem.rpartition("-")[2].split(".")}
    with scratch() as partial:
        requirements = Path(partial, "requirements.txt")
        requirements.write_text(
            "".join(f"{each['name']}=={each['version']} --hash=sha256:{each['sha256']}\n" for each in wheels)
        )
        options = ["--quiet", "--no-deps", "--no-cache-dir", *pip_target(python, sorted(platforms))]
        done = pip("download", *options, "--dest", partial, "--requirement", str(requirements))
        if done.returncode != 0:
            raise FetchError(
                f"pip could not download the toolchain's wheels:\n{done.stderr.strip()[-2000:]}\n"
                "To use a mirror, set PIP_INDEX_URL."
            )
        for wheel in wheels:
            keep(Path(partial, wheel["file"]), wheel)


def unpack_conda(package: Package, tree: Path, exclude: Sequence[str]) -> None:
    """Merge a cached package into `tree`, without the paths that match a pattern in `exclude`."""
    from rattler.package_streaming import extract

    is_excluded = re.compile("|".join(map(fnmatch.translate, exclude))).match

    def move(source: Path, name: str) -> None:
        if is_excluded(name):
            return
        if source.is_dir() and not source.is_symlink():
            for child in source.iterdir():
                move(child, f"{name}/{child.name}".removeprefix("/"))
        else:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, tree / name)

    with tempfile.TemporaryDirectory(dir=tree.parent) as partial:
        try:
            extract(cached(package), Path(partial))
        except Exception as error:
            raise FetchError(f"Could not unpack {package['file']} in {tree.parent}: {error}") from error
        move(Path(partial), "")

"""Resolving Python requirements to wheels for a Python other than this one.

uv does it, because pip judges environment markers by the Python that runs it. pip fetches the wheels later,
so uv is pointed at pip's indexes.
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import parse_wheel_filename

from flakemill._files import sha256_of
from flakemill.errors import FetchError
from flakemill.host.toolchain import indexes
from flakemill.host.toolchain.package_cache import CondaTree, Package

# A package in a pylock.toml.
Resolved = dict[str, Any]


def _program() -> str:
    import uv

    try:
        return str(uv.find_uv_bin())
    except FileNotFoundError:
        return shutil.which("uv") or "uv"


def _compile(*arguments: str, folder: str) -> str:
    done = subprocess.run(
        [_program(), "pip", "compile", *indexes.uv_options(sys.executable), *arguments],
        env=indexes.uv_variables(sys.executable),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise FetchError(done.stderr.strip()[-2000:])
    return done.stdout


def resolve(
    requirements: Iterable[str], *target: str, prefer: Iterable[str] = (), insist: Iterable[str] = ()
) -> list[Resolved]:
    """All that `requirements` need. Pins in `prefer` hold where they fit, and those in `insist` always."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in (("wanted.txt", requirements), ("pins.txt", prefer), ("fixed.txt", insist)):
            Path(scratch, name).write_text("\n".join(lines), encoding="utf-8")
        # uv takes preferences only from an output file, and names wheels only in the other format.
        _compile("wanted.txt", *target, "--constraints=fixed.txt", "--output-file=pins.txt", folder=scratch)
        options = ["--constraints=pins.txt", "--format=pylock.toml"]
        document = _compile("wanted.txt", *target, *options, folder=scratch)
        packages: list[Resolved] = tomllib.loads(document).get("packages", [])
        for wheel in (wheel for package in packages for wheel in package["wheels"]):
            if "path" in wheel:
                wheel["url"] = Path(scratch, wheel["path"]).resolve().as_uri()
    return packages


def file_name(wheel: Mapping[str, Any]) -> str:
    return str(wheel.get("name") or unquote(urlsplit(wheel["url"]).path.rpartition("/")[2]))


def describe(package: Resolved, wheel: Mapping[str, Any]) -> Package:
    """A wheel as a lock holds it: by name and hash, with no URL."""
    url = urlsplit(wheel["url"])
    if "sha256" in wheel.get("hashes", {}):
        digest = wheel["hashes"]["sha256"]
    elif url.scheme == "file":
        digest = sha256_of(unquote(url.path))
    else:
        raise FetchError(f"The package index gives no SHA-256 for {file_name(wheel)}. Use one that does.")
    return Package(name=package["name"], version=package["version"], file=file_name(wheel), sha256=digest)


def pins(packages: Iterable[Mapping[str, Any]]) -> list[str]:
    return [f"{package['name']}=={package['version']}" for package in packages]


def _versions(conda: CondaTree) -> tuple[str, str]:
    versions = {package["name"]: package["version"] for package in conda["packages"]}
    return versions["python"], versions["sysroot_linux-64"]


def target_of(conda: CondaTree) -> tuple[str, list[str]]:
    """The toolchain's version of Python, and the platforms whose wheels it runs, the best first."""
    python, glibc = _versions(conda)
    platforms = [f"manylinux_2_{minor}_x86_64" for minor in range(int(glibc.split(".")[1]), 4, -1)]
    older = ("manylinux2014", "manylinux2010", "manylinux1", "linux")
    return python, platforms + [f"{old}_x86_64" for old in older]


def _best_wheel(package: Resolved, python: str, platforms: list[str]) -> Package:
    version = tuple(map(int, python.split(".")[:2]))
    interpreter = f"cp{version[0]}{version[1]}"
    offered = {tag: wheel for wheel in package["wheels"] for tag in parse_wheel_filename(file_name(wheel))[3]}
    for tag in [
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]:
        if tag in offered:
            return describe(package, offered[tag])
    raise FetchError(f"{package['name']} has no wheel for Python {python} on x86-64 Linux.")


def toolchain_wheels(
    requirements: Iterable[str],
    conda: CondaTree,
    *options: str,
    prefer: Iterable[str] = (),
    insist: Iterable[str] = (),
) -> list[Package]:
    """The wheels that pip would choose inside the locked toolchain."""
    python, glibc = _versions(conda)
    target = [f"--python-version={python}", f"--python-platform=x86_64-manylinux_{glibc.replace('.', '_')}"]
    packages = resolve(requirements, *target, *options, prefer=prefer, insist=insist)
    return [_best_wheel(package, *target_of(conda)) for package in packages]

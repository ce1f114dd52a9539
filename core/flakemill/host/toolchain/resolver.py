"""Resolving Python requirements to files for a Python other than this one.

uv does it, because pip judges environment markers by the Python that runs it. pip fetches the wheels later,
so uv is pointed at pip's indexes.
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import parse_wheel_filename

from flakemill._files import sha256_of
from flakemill.errors import FetchError
from flakemill.host.toolchain import indexes
from flakemill.host.toolchain.package_cache import CondaTree, Package, file_at

# A package in a pylock.toml. Each of its `wheels`, and its `sdist`, has a `url`.
Release = dict[str, Any]

WHEELS_ONLY = "--only-binary=:all:"


def _program() -> str:
    import uv

    try:
        return str(uv.find_uv_bin())
    except FileNotFoundError:
        return shutil.which("uv") or "uv"


def _compile(folder: str, files: Mapping[str, Iterable[str]], *options: str, **variables: str) -> str:
    for name, lines in files.items():
        Path(folder, name).write_text("\n".join(lines), encoding="utf-8")
    done = subprocess.run(
        [_program(), "pip", "compile", *indexes.uv_options(sys.executable), "wanted.txt", *options],
        env=indexes.uv_variables(sys.executable) | variables,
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
    requirements: Iterable[str], *options: str, prefer: Iterable[str] = (), insist: Iterable[str] = ()
) -> list[str]:
    """Pins for all that `requirements` need. Those in `prefer` hold where they fit, and `insist` always."""
    with tempfile.TemporaryDirectory() as scratch:
        # uv takes preferences only from an output file.
        files = {"wanted.txt": requirements, "pins.txt": prefer, "fixed.txt": insist}
        output = ["--constraints=fixed.txt", "--output-file=pins.txt", "--no-header", "--no-annotate"]
        _compile(scratch, files, *options, *output)
        return Path(scratch, "pins.txt").read_text(encoding="utf-8").splitlines()


def _listed(pinned: Sequence[str], python: str, extra_indexes: Sequence[str]) -> list[Release]:
    """The pins with the files of the first index that has each. The main index comes last."""
    with tempfile.TemporaryDirectory() as scratch:
        exact = [pin.replace("==", "===", 1) for pin in pinned]  # 2.0 would also match 2.0+cpu
        options = ["--no-deps", "--universal", f"--python-version={python}", "--format=pylock.toml"]
        try:
            document = _compile(scratch, {"wanted.txt": exact}, *options, UV_INDEX=" ".join(extra_indexes))
        except FetchError:
            if extra_indexes or not indexes.extra_indexes(sys.executable):
                raise
            # The main index alone may lack some, and uv does not say which in a form to rely on.
            halves = (pinned[::2], pinned[1::2]) if len(pinned) > 1 else ()
            return [release for half in halves for release in _listed(half, python, extra_indexes)]
        packages: list[Release] = tomllib.loads(document).get("packages", [])
        for package in packages:
            for file in [*package.setdefault("wheels", []), package.get("sdist", {})]:
                if "path" in file:
                    file["url"] = Path(scratch, file["path"]).resolve().as_uri()
    return packages


def releases(pinned: Sequence[str], python: str) -> list[Release]:
    """The files of these pins for every system. pip chooses among those of all indexes, so each is asked."""
    extra = indexes.extra_indexes(sys.executable)
    merged: dict[tuple[str, str], Release] = {}
    for order in [*(extra[first:] + extra[:first] for first in range(len(extra))), []]:
        for release in _listed(pinned, python, order):
            key = release["name"], release["version"]
            known = merged.get(key, {"wheels": []})
            merged[key] = known | release | {"wheels": known["wheels"] + release["wheels"]}
    return list(merged.values())


def file_name(file: Mapping[str, Any]) -> str:
    return str(file.get("name") or unquote(urlsplit(file["url"]).path.rpartition("/")[2]))


def describe(release: Release, file: Mapping[str, Any]) -> Package:
    """A file as a lock holds it: by name and hash, with no URL."""
    if "sha256" in file.get("hashes", {}):
        digest = file["hashes"]["sha256"]
    elif file["url"].startswith("file:"):
        digest = sha256_of(file_at(file["url"]))
    else:
        raise FetchError(f"The package index gives no SHA-256 for {file_name(file)}. Use one that does.")
    return Package(name=release["name"], version=release["version"], file=file_name(file), sha256=digest)


def pins(packages: Iterable[Mapping[str, Any]]) -> list[str]:
    return [f"{package['name']}=={package['version']}" for package in packages]


def python_and_glibc(conda: CondaTree) -> tuple[str, str]:
    versions = {package["name"]: package["version"] for package in conda["packages"]}
    return versions["python"], versions["sysroot_linux-64"]


def target_options(conda: CondaTree) -> list[str]:
    """The options with which `resolve` resolves for the locked toolchain."""
    python, glibc = python_and_glibc(conda)
    return [f"--python-version={python}", f"--python-platform=x86_64-manylinux_{glibc.replace('.', '_')}"]


def target_of(conda: CondaTree) -> tuple[str, list[str]]:
    """The toolchain's version of Python, and the platforms whose wheels it runs, in pip's order."""
    python, glibc = python_and_glibc(conda)
    aliases = {17: ["manylinux2014"], 12: ["manylinux2010"], 5: ["manylinux1", "linux"]}
    minors = range(int(glibc.split(".")[1]), 4, -1)
    return python, [f"{name}_x86_64" for at in minors for name in (f"manylinux_2_{at}", *aliases.get(at, ()))]


def _best_file(release: Release, python: str, platforms: list[str]) -> Package:
    version = tuple(map(int, python.split(".")[:2]))
    interpreter = f"cp{version[0]}{version[1]}"
    # Of two wheels with one tag, the later build wins.
    by_build = sorted(release["wheels"], key=lambda wheel: parse_wheel_filename(file_name(wheel))[2])
    offered = {tag: wheel for wheel in by_build for tag in parse_wheel_filename(file_name(wheel))[3]}
    for tag in [
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]:
        if tag in offered:
            return describe(release, offered[tag])
    if "sdist" in release:
        return describe(release, release["sdist"])
    raise FetchError(f"{release['name']} has no source, and no wheel for Python {python} on x86-64 Linux.")


def best_files(pinned: Sequence[str], conda: CondaTree) -> list[Package]:
    """The file of each pin that pip would choose inside the locked toolchain: a wheel, or else the source."""
    python, platforms = target_of(conda)
    return [_best_file(release, python, platforms) for release in releases(pinned, python)]


def toolchain_wheels(
    requirements: Iterable[str], conda: CondaTree, *, prefer: Iterable[str] = (), insist: Iterable[str] = ()
) -> list[Package]:
    """Wheels for all that `requirements` need inside the locked toolchain."""
    pinned = resolve(requirements, *target_options(conda), WHEELS_ONLY, prefer=prefer, insist=insist)
    return best_files(pinned, conda)

"""`./mill relock`: writes every lock from pyproject.toml and tools/locks/toolchain.toml."""

import argparse
import json
import os
import re
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from flakemill.host import nix
from flakemill.host.toolchain import conda_forge, package_cache, resolver
from flakemill.host.toolchain.package_cache import Package
from flakemill.host.toolchain.resolver import describe, file_name, pins, toolchain_wheels

LOCKS = Path("tools/locks")
TOOLCHAIN_LOCK = Path("prepare/toolchains/locked.json")
# The wheels that ./mill may need: CPython 3.11 to 3.13, on Linux with glibc or on macOS.
LAUNCHER_WHEEL = re.compile(
    r".*-((py2\.)?py3[\w.]*-none|cp3\d+-abi3|cp31[123]-cp31[123])-(any|macosx.*|manylinux.*(x86_64|aarch64))\.whl"
)

Table = dict[str, Any]


def resolve(requirements: list[str], *options: str, **pinned: list[str]) -> list[Table]:
    """The releases that these need on any system, from Python 3.11 on."""
    target = ["--universal", "--python-version=3.11", resolver.WHEELS_ONLY]
    return resolver.releases(resolver.resolve(requirements, *target, *options, **pinned), "3.11")


def wheels_matching(package: Table, pattern: re.Pattern[str]) -> list[Package]:
    return [describe(package, wheel) for wheel in package["wheels"] if pattern.fullmatch(file_name(wheel))]


def write_requirements(path: Path, packages: list[Table]) -> None:
    entries = ["# Written by `./mill relock`."]
    for package, pin in zip(packages, pins(packages), strict=True):
        hashes = [wheel["sha256"] for wheel in wheels_matching(package, LAUNCHER_WHEEL)]
        marker = f" ; {package['marker']}" if "marker" in package else ""
        if hashes:
            entries.append(" \\\n    --hash=sha256:".join([pin + marker, *sorted(hashes)]))
    path.write_text("\n".join(entries) + "\n")


def lock_launcher(project: Table, *, upgrade: bool) -> None:
    """Each of build.txt, run.txt and test.txt holds what is needed on top of those before it."""
    layers = {
        "build": project["build-system"]["requires"] + ["pip", "uv"],
        "run": project["project"]["dependencies"],
        "test": project["dependency-groups"]["test"],
    }
    old = "" if upgrade else "".join((LOCKS / f"{name}.txt").read_text() for name in layers)
    wanted = [line for lines in layers.values() for line in lines]
    everything = resolve(wanted, prefer=re.findall(r"(?m)^\S+==\S+", old))
    placed: set[str] = set()
    for name, lines in layers.items():
        names = {package["name"] for package in resolve(lines, prefer=pins(everything))} - placed
        write_requirements(LOCKS / f"{name}.txt", [each for each in everything if each["name"] in names])
        placed |= names
    for name in project["dependency-groups"].keys() - layers.keys():
        alone = resolve(project["dependency-groups"][name], "--no-deps")
        write_requirements(LOCKS / f"{name}.txt", alone)


def lock_conda(settings: Table) -> Table:
    specs = [f"python {settings['python']}.*", f"sysroot_linux-64 {settings['glibc']}.*"]
    solved = conda_forge.solve(specs + settings["packages"], settings["python"], settings["glibc"])
    packages = [package for package in solved if package["name"] not in settings["unused"]]
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "flakemill-conda")
        for package in packages:
            if not package_cache.is_cached(package):
                package_cache.fetch_conda(package)
            package_cache.unpack_conda(package, tree, settings["exclude"])
        digest = nix.run("nix", "hash", "path", str(tree)).strip()
    return {"name": tree.name, "hash": digest, "exclude": settings["exclude"], "packages": packages}


def lock_linters(settings: Table, *, upgrade: bool) -> None:
    path, names = LOCKS / "linters.json", settings["linters"]
    if upgrade or [package["name"] for package in json.loads(path.read_text())] != names:
        packages = conda_forge.solve(names, settings["conda"]["python"], settings["conda"]["glibc"])
        solved = {package["name"]: package for package in packages}
        path.write_text(json.dumps([solved[name] for name in names], indent=2) + "\n")


def names_in(requirements: list[str]) -> list[str]:
    return [canonicalize_name(Requirement(line).name) for line in requirements]


def lock_toolchain(project: Table, settings: Table, *, upgrade: bool) -> None:
    old = json.loads(TOOLCHAIN_LOCK.read_text())
    conda: Any = lock_conda(settings["conda"]) if upgrade else old["conda"]
    prefer = [] if upgrade else pins(old["wheels"] + old["cli"]["wheels"] + old["tests"]["wheels"])
    cython = next(line for line in project["build-system"]["requires"] if line.startswith("Cython=="))
    wheels = toolchain_wheels([cython, *settings["packages"]], conda, prefer=prefer)
    for_steps = names_in(settings["packages"])

    needed = project["project"]["dependencies"]
    declared = dict(zip(names_in(needed), needed, strict=True))

    def besides(lines: list[str]) -> Table:
        more = toolchain_wheels(lines, conda, prefer=prefer, insist=pins(wheels))
        return {
            "packages": [name for name in names_in(lines) if name not in for_steps],
            "wheels": [wheel for wheel in more if wheel not in wheels],
        }

    def portable(name: str) -> Package:
        [package] = resolve([name], "--no-deps", insist=pins(wheels))
        return wheels_matching(package, re.compile(r".*-none-any\.whl"))[0]

    lock = {
        "python": settings["conda"]["python"],
        "packages": for_steps,
        "requirements": [cython, *(declared.get(line, line) for line in settings["packages"])],
        "cython": portable("cython"),
        "chardet": portable("chardet"),
        "conda": conda,
        "wheels": wheels,
        "tests": besides(settings["tests"]),
        "cli": besides(needed),  # for `nix run`
    }
    TOOLCHAIN_LOCK.write_text(json.dumps(lock, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./mill relock", description="Write every lock anew.")
    parser.add_argument(
        "--upgrade", action="store_true", help="take the newest versions, and solve the conda packages again"
    )
    upgrade = parser.parse_args().upgrade
    # A local folder of wheels would hide the main index's wheels for other systems.
    os.environ.update(PIP_EXTRA_INDEX_URL=" ", PIP_FIND_LINKS=" ")
    project = tomllib.loads(Path("pyproject.toml").read_text())
    lock_launcher(project, upgrade=upgrade)
    settings = tomllib.loads((LOCKS / "toolchain.toml").read_text())
    lock_toolchain(project, settings, upgrade=upgrade)
    lock_linters(settings, upgrade=upgrade)


if __name__ == "__main__":
    main()

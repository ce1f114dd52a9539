"""Starts, locks and builds a project from a wheel, at both ends of the ranges of the programs that we call.

python -m tools.version_ranges

Everything else runs on the locks, and so would never notice a new release that breaks a plain `pip install`.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import rattler
from packaging.requirements import Requirement

from flakemill.host.toolchain import indexes, package_cache

ROOT = Path(__file__).absolute().parents[1]
PROGRAMS = ("pip", "py-rattler", "uv")
# A program, a wheel and a source archive. Each end of the ranges has its own, so that each has to download.
NEWEST = ("jq", "wcwidth", "langdetect")
OLDEST = ("make", "iso8601", "docopt")
STEP = """
      datasets.ranges.prepare = {{
        packages = [ "{0}" ];
        pythonPackages = [ "{1}" "{2}" ];
        commands = "{0} --version > version.txt; python -c 'import {1}, {2}'";
        drop = [ "version.txt" ];
      }};
"""


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> None:
    if subprocess.run(command, cwd=cwd, env=env).returncode != 0:
        raise SystemExit(f"error: this failed: {' '.join(map(str, command))}")


def install(venv: Path, *arguments: str | Path) -> None:
    uv = Path(sys.executable).with_name("uv")
    options = indexes.uv_options(str(venv / "bin/python"))
    run(uv, "pip", "install", *options, *arguments, env=indexes.uv_variables(sys.executable))


async def install_git(prefix: Path) -> None:
    records = await rattler.solve(
        [package_cache.conda_channel()], ["git"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def try_as_a_user(venv: Path, project: Path, packages: tuple[str, str, str], path: str) -> None:
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    }
    env["PATH"] = f"{venv / 'bin'}:{path}"
    for program in ("pip", "uv", "git", "nix"):
        run(program, "--version", env=env)
    run("flakemill", "init", project, env=env)
    flake, last_option = project / "flake.nix", 'toolchain = "locked";\n'
    flake.write_text(flake.read_text().replace(last_option, last_option + STEP.format(*packages)))
    run("flakemill", "lock", cwd=project, env=env)
    run("flakemill", "build", "sample", "ranges", cwd=project, env=env)
    run("flakemill", "show", "sample", cwd=project, env=env)


def main() -> None:
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    with tempfile.TemporaryDirectory() as scratch:
        top, venv = Path(scratch), Path(scratch, "venv")
        # Without isolation, so that the core comes from the checkout's cache.
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "-w", top, ROOT)
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        install(venv, *top.glob("*.whl"))
        asyncio.run(install_git(top / "git"))
        try_as_a_user(venv, top / "newest", NEWEST, f"{top / 'git/bin'}:{os.environ['PATH']}")

        programs = [line for line in declared if Requirement(line).name in PROGRAMS]
        install(venv, "--resolution=lowest-direct", "--upgrade", *programs)
        try_as_a_user(venv, top / "oldest", OLDEST, os.environ["PATH"])


if __name__ == "__main__":
    main()

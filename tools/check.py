"""`./mill test`: pytest, which gets any arguments, and meanwhile the linters and the type checker."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flakemill.errors import FlakemillError
from flakemill.host.nix import installation
from flakemill.host.toolchain import package_cache

# Whole files go to one worker, so that a module's builds are shared by its tests.
PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]


def matching(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


def conda_program(name: str) -> str:
    """A program of tools/locks/linters.json, fetched on first use. Other systems have to bring their own."""
    if not installation.supports_locked():
        return name
    packages = json.loads(Path("tools/locks/linters.json").read_text())
    package = next(package for package in packages if package["name"] == name)
    tree = Path(sys.prefix, f"{name}-{package['sha256'][:12]}")
    if not (tree / "bin" / name).exists():
        if not package_cache.is_cached(package):
            package_cache.fetch_conda(package)
        package_cache.unpack_conda(package, tree, ["info"])
    return str(tree / "bin" / name)


def linters() -> dict[str, list[str]]:
    workflows = matching(".github/workflows/*.yml", "prepare/template/.github/workflows/*.yml")
    return {
        "ruff check": ["ruff", "check", "--quiet", "--output-format=concise"],
        "ruff format": ["ruff", "format", "--check", "--quiet"],
        "cython-lint": ["cython-lint", *matching("core/**/*.pyx", "core/**/*.px[di]", "datasets/**/*.pyx")],
        "shellcheck": ["shellcheck", "mill", ".ci/run", *matching("core/**/*.sh", "tools/**/*.sh")],
        "actionlint": [conda_program("actionlint"), *workflows],
        "mypy": ["mypy"],
    }


def complaint(command: list[str]) -> str | None:
    if shutil.which(command[0]) is None:
        return f"{command[0]} is not on PATH. Install it.\n"
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.stdout if done.returncode != 0 else None


def main() -> None:
    try:
        commands = linters()
    except FlakemillError as error:
        raise SystemExit(f"error: {error}") from None
    with ThreadPoolExecutor(1) as pool:
        complaints = pool.map(complaint, commands.values())
        failed = [] if subprocess.run([*PYTEST, *sys.argv[1:]]).returncode == 0 else ["pytest"]
        for name, text in zip(commands, complaints, strict=True):
            print(f"{name}: ok" if text is None else f"{name}: failed\n{text}", flush=True)
            if text is not None:
                failed.append(name)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

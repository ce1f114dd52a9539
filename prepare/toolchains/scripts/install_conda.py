"""Installs conda packages so that their programs run from the Nix store, and links those in $out/bin.

Usage: install_conda.py NAME FILE [NAME FILE]..., where NAME is the file's name on conda-forge.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

USUAL_LOADER = b"/lib64/ld-linux-x86-64.so.2"
GLIBC = Path(sys.prefix, "x86_64-conda-linux-gnu/sysroot/lib64")
# A package that needs one of these brings its own, which must not take the place of the toolchain's.
KEPT_FROM_STEPS = re.compile(r"python[0-9.]*|sh|bash|env")


async def install(files: dict[str, str], prefix: Path) -> None:
    for name, file in files.items():
        Path(name).symlink_to(file)
    records = [await rattler.RepoDataRecord.from_package_archive(Path(name).absolute()) for name in files]
    await rattler.install(
        records, prefix, cache_dir=Path("cache").absolute(), execute_link_scripts=False, show_progress=False
    )
    shutil.rmtree(prefix / "conda-meta")  # it records times


def link_glibc(prefix: Path) -> None:
    """conda's programs and libraries look in the prefix first, then in a /lib64 that the sandbox lacks."""
    (prefix / "lib").mkdir(exist_ok=True)
    for library in sorted(GLIBC.iterdir()):
        if not os.path.lexists(prefix / "lib" / library.name):
            (prefix / "lib" / library.name).symlink_to(library)


def use_own_loader(prefix: Path) -> None:
    loader = prefix / "lib/ld-linux-x86-64.so.2"
    for path in sorted(prefix.rglob("*")):
        # A compiler's sysroot is only linked against.
        if path.is_symlink() or not path.is_file() or "sysroot" in path.parts:
            continue
        with path.open("rb") as file:
            head = file.read(4096)
        if head.startswith(b"\x7fELF") and USUAL_LOADER in head:
            path.chmod(path.stat().st_mode | 0o200)
            old = subprocess.check_output(["patchelf", "--print-rpath", path], text=True).strip()
            search = f"{old}:{prefix / 'lib'}".removeprefix(":")
            changes = ["--set-interpreter", str(loader), "--force-rpath", "--set-rpath", search]
            subprocess.run(["patchelf", *changes, path], check=True)
    # So that what a compiler makes can run too.
    for specs in prefix.glob("lib/gcc/*/*/*specs"):
        specs.write_bytes(specs.read_bytes().replace(USUAL_LOADER, bytes(loader)))


def link_commands(prefix: Path, folder: Path) -> None:
    folder.mkdir()
    for command in sorted(prefix.glob("bin/*")):
        if not KEPT_FROM_STEPS.fullmatch(command.name):
            (folder / command.name).symlink_to(command)


def main(*arguments: str) -> None:
    out = Path(os.environ["out"])
    prefix = out / "prefix"
    os.environ["HOME"] = str(Path.cwd())
    asyncio.run(install(dict(zip(arguments[::2], arguments[1::2], strict=True)), prefix))
    link_glibc(prefix)
    use_own_loader(prefix)
    link_commands(prefix, out / "bin")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Installs the libraries that we compare with, each in an environment of its own."""

import argparse
import fcntl
import hashlib
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks._process import ROOT, run_pinned
from flakemill._files import cache_folder


def add_common_options(parser: argparse.ArgumentParser) -> None:
    def folder(text: str) -> Path:
        return Path(text).absolute()

    parser.add_argument(
        "--peers",
        type=folder,
        default=cache_folder() / "peers",
        metavar="FOLDER",
        help="where the peers' environments are kept (default: %(default)s)",
    )
    parser.add_argument(
        "--data",
        type=folder,
        default=ROOT.parent / "shared" / "data",
        metavar="FOLDER",
        help="the corpora (default: ../shared/data)",
    )


def made_once(folder: Path, name: str, key: bytes, make: Callable[[Path], object]) -> Path:
    """A subfolder that `make` has filled. It is reused while `key` and the Python stay the same."""
    target = folder / f"{name}-{hashlib.sha256(key + sys.version.encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / ".complete").exists():
            print(f"setting up {name} in {target}", file=sys.stderr, flush=True)
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            make(target)
            (target / ".complete").touch()
    return target


def peer_python(name: str, requirements: Sequence[str], folder: Path, base: str = sys.executable) -> Path:
    """The Python of an environment that has `requirements`, each written as `package==version`."""

    def install(target: Path) -> None:
        run_pinned([base, "-m", "venv", target])
        run_pinned([target / "bin/python", "-Im", "pip", "install", "--only-binary=:all:", *requirements])

    return made_once(folder, name, " ".join(sorted(requirements)).encode(), install) / "bin/python"

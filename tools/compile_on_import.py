"""Compiles a checkout's core when a program in its .venv first imports it, and again after an edit.

make_venv.py has every Python of that environment import this file, so it loads little at the start. A build
needs no compiled core outside Nix, and so never waits for one.
"""

import os
import sys
from collections.abc import Sequence

ROOT = sys.prefix.removesuffix("/.venv")


def _sources_digest() -> str:
    import hashlib
    from pathlib import Path

    digest = hashlib.sha256(Path(ROOT, "core/flakemill/builder/cythonize.py").read_bytes())
    for folder, _, names in sorted(os.walk(f"{ROOT}/core")):
        for name in sorted(names):
            if name.endswith((".pyx", ".pxd", ".pxi", ".h")) and not name.startswith("."):
                digest.update(os.fsencode(f"{folder}/{name}") + Path(folder, name).read_bytes())
    return digest.hexdigest()


def _compile() -> None:
    import fcntl
    import runpy
    from pathlib import Path

    core, stamp = Path(ROOT, "core"), Path(sys.prefix, "compiled")
    with Path(__file__).open() as this_file:
        fcntl.flock(this_file, fcntl.LOCK_EX)  # two programs may start together
        print("Compiling the core for .venv.", file=sys.stderr, flush=True)
        digest = _sources_digest()
        stamp.unlink(missing_ok=True)
        for module in core.rglob("*.so"):
            if not module.with_name(f"{module.name.partition('.')[0]}.pyx").exists():
                module.unlink()
        os.environ.pop("FLAKEMILL_SANITIZE", None)  # tools.sanitize has a copy of its own
        cache = Path(ROOT, os.environ.get("FLAKEMILL_CYTHON_CACHE") or "build/cython")
        runpy.run_path(str(core / "flakemill/builder/cythonize.py"))["compile_package"](core, cache, core)
        stamp.write_text(digest)


class CoreFinder:
    """Only prepares. Python's own finder then loads the module."""

    is_current = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if self.is_current or not path or not path[0].startswith(f"{ROOT}/core/"):
            return
        from importlib import invalidate_caches, machinery
        from pathlib import Path

        source, stamp = Path(path[0], f"{name.rpartition('.')[2]}.pyx"), Path(sys.prefix, "compiled")
        if not source.exists():
            return
        is_there = source.with_suffix(machinery.EXTENSION_SUFFIXES[0]).exists() and stamp.exists()
        if not is_there or stamp.read_text() != _sources_digest():
            import subprocess

            # In another process, because compiling forks and this one may have threads.
            if subprocess.run([sys.executable, "-I", __file__], stdout=2).returncode != 0:
                raise ImportError("flakemill's core did not compile. The compiler's messages are above.")
            invalidate_caches()
        self.is_current = True


if __name__ == "__main__":
    _compile()
else:
    sys.meta_path.insert(0, CoreFinder())

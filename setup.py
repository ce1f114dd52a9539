"""Compiles the core and packs the Nix library. Everything else about the package is in pyproject.toml."""

import os
import runpy
import shutil
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path("core")
CACHE = Path(os.environ.get("FLAKEMILL_CYTHON_CACHE") or "build/cython")
# By path, because the package cannot be imported before it is built.
cythonize = runpy.run_path("core/flakemill/builder/cythonize.py")
library = runpy.run_path("core/flakemill/host/library.py")
modules = {cythonize["module_name"](source, ROOT): source for source in sorted(ROOT.rglob("*.pyx"))}


class BuildCore(build_ext):
    """Compiles as the Nix library does: with the pinned Cython, our flags and the GIL guard."""

    def build_extensions(self):
        cythonize["check_version"]()
        cythonize["fill_cache"](list(modules.values()), ROOT, CACHE)
        for name, source in modules.items():
            target = Path(self.get_ext_fullpath(name))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(cythonize["cached"](source, ROOT, CACHE), target)


class BuildPackage(build_py):
    """Starts afresh, where setuptools would keep the files of an earlier build."""

    def run(self):
        if not self.editable_mode:
            shutil.rmtree(Path(self.build_lib, "flakemill"), ignore_errors=True)
            library["install"](Path(), Path(self.build_lib))


setup(
    ext_modules=[Extension(name, []) for name in modules],
    cmdclass={"build_ext": BuildCore, "build_py": BuildPackage},
)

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
# ./mill's environment compiles them when they are first imported.
sources = [] if os.environ.get("FLAKEMILL_COMPILE_ON_IMPORT") else sorted(ROOT.rglob("[!.]*.pyx"))


class BuildCore(build_ext):
    """Compiles as the Nix library does: with the pinned Cython, our flags and the GIL guard."""

    def build_extensions(self):
        cythonize["compile_package"](ROOT, CACHE, Path(self.build_lib))


class BuildPackage(build_py):
    """Starts afresh, where setuptools would keep the files of an earlier build."""

    def run(self):
        if not self.editable_mode:
            shutil.rmtree(Path(self.build_lib, "flakemill"), ignore_errors=True)
            library["install"](Path(), Path(self.build_lib))


setup(
    ext_modules=[Extension(cythonize["module_name"](source, ROOT), []) for source in sources],
    cmdclass={"build_ext": BuildCore, "build_py": BuildPackage},
)

"""Compiles Cython modules with our flags, behind the GIL guard. This is the `flakemill-cythonize` command.

setup.py and Nix run this file before the package exists, so it imports nothing from flakemill and reports
failures by SystemExit.
"""

import argparse
import gc
import hashlib
import multiprocessing
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Callable, Sequence
from importlib import import_module, metadata, util
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

# No -march: one build has to run on every machine that shares a binary cache. No fused multiply-add either,
# which rounds differently on the processors that have it.
OPTIMISED = ["-O3", "-g0", "-DNDEBUG", "-ffp-contract=off"]
SANITIZED = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-UNDEBUG"]
ALWAYS = ["-pthread", "-fno-strict-aliasing", "-fno-strict-overflow", "-fvisibility=hidden"]
# Plain built-in functions: Cython's own function type adds a quarter to a small module's compile time.
CYTHON_OPTIONS = ["-3", "-X", "binding=False", "-I", "."]
# A module of the core may include or cimport what lies beside it, and what lies in this folder.
SHARED_NATIVE = "flakemill/_native"
INCLUDED = (".pxd", ".pxi", ".h")

# With the empty parentheses this matches calls, and not the function's definition.
GIL_CHECK = "__Pyx_ErrOccurredWithGIL()"
# Cython puts such a comment, with a marker on the line meant, before the C for each line.
SOURCE_COMMENT = re.compile(r'/\* "([^"\n]+)":(\d+)\n(?: \*.*\n)*? \* (.*?) +# <{14}')


def sanitizing() -> bool:
    return os.environ.get("FLAKEMILL_SANITIZE") == "1"


def flags() -> list[str]:
    return [*(SANITIZED if sanitizing() else OPTIMISED), *ALWAYS]


def compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if shutil.which(command[0]) is None:
        raise SystemExit(f"error: there is no C compiler named {command[0]}. Install one, or set CC.")
    return command


def pinned_version() -> str:
    """The Cython version in pyproject.toml. Nix passes it on, as a step does not depend on that file."""
    if version := os.environ.get("FLAKEMILL_CYTHON_VERSION"):
        return version
    package = Path(__file__).absolute().parents[1]
    installed = package / "host" / "_flake" / "pyproject.toml"
    project = installed if installed.is_file() else package.parents[1] / "pyproject.toml"
    requirements: list[str] = tomllib.loads(project.read_text(encoding="utf-8"))["build-system"]["requires"]
    return next(line.removeprefix("Cython==") for line in requirements if line.startswith("Cython=="))


def check_version() -> None:
    pinned = pinned_version()
    try:
        found = metadata.version("Cython")
    except metadata.PackageNotFoundError:
        found = "none"
    if found != pinned:
        raise SystemExit(
            f"error: flakemill compiles with Cython {pinned} only, and found {found}. "
            f"Run `pip install Cython=={pinned}`."
        )


def gil_checks(code: str) -> list[str]:
    """The Cython lines whose C takes the GIL to ask whether a call failed."""
    places = []
    for call in re.finditer(re.escape(GIL_CHECK), code):
        comment = SOURCE_COMMENT.match(code, max(code.rfind('/* "', 0, call.start()), 0))
        places.append(f"{comment[1]}:{comment[2]}: {comment[3].strip()}" if comment else "(generated code)")
    return list(dict.fromkeys(places))


def module_name(source: Path, root: Path) -> str:
    parts = source.relative_to(root).with_suffix("").parts
    if not all(part.isidentifier() for part in parts):
        raise SystemExit(f"error: Python could not import {source}. Name it with letters, digits and `_`.")
    return ".".join(parts)


def load_cython() -> None:
    """Starting Cython takes three times as long as translating a module, so children inherit one start."""
    for module in ("Main", "Builtin", "ParseTreeTransforms", "ModuleNode", "Optimize", "FlowControl"):
        import_module(f"Cython.Compiler.{module}")


def fork(work: Callable[..., object], *arguments: object) -> BaseProcess:
    child = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    child.start()
    return child


def force_checks() -> None:
    """A file's own `# cython:` line outranks the command line, so this edits what Cython read from it."""
    from Cython.Compiler.ParseTreeTransforms import InterpretCompilerDirectives as Directives

    def visit_with_checks(self: Any, module: Any, visit: Any = Directives.visit_ModuleNode) -> Any:
        module.directive_comments.update(boundscheck=True, initializedcheck=True)
        return visit(self, module)

    Directives.visit_ModuleNode = visit_with_checks


def run_cython(root: Path, arguments: list[str]) -> None:
    """Only for a child process: Cython keeps state, which must not pass from one module to the next."""
    from Cython.Compiler.Main import setuptools_main

    gc.disable()
    os.chdir(root)
    if sanitizing():
        force_checks()
    sys.argv = ["cython", *CYTHON_OPTIONS, *arguments]
    setuptools_main()


def translate(source: Path, root: Path) -> str:
    """The C for `source`, which is always made anew and holds no absolute path."""
    name = module_name(source, root)
    load_cython()
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "module.c").absolute()
        arguments = ["--module-name", name, "-o", str(target), f"./{source.relative_to(root)}"]
        child = fork(run_cython, root, arguments)
        child.join()
        if child.exitcode != 0:
            raise SystemExit(f"error: Cython could not translate {source}.")
        code = target.read_text(encoding="utf-8")
    if places := gil_checks(code):
        raise SystemExit(
            f"error: {source} takes the GIL to check for errors, which stalls every thread:\n  "
            + "\n  ".join(places)
            + "\nDeclare the function called there `noexcept nogil`, or `except -1 nogil` if it can fail."
        )
    return code


def compile_module(source: Path, root: Path, target: Path) -> None:
    """Make an extension module of `source`. Python's own compiler flags and CFLAGS play no part."""
    code = translate(source, root)
    folders = [source.parent.relative_to(root), Path(), Path(sysconfig.get_path("include"))]
    if "numpy/arrayobject.h" in code and (numpy := util.find_spec("numpy")) and numpy.origin:
        folders += Path(numpy.origin).parent.glob("*core/include")
    link = ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-shared"]
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".cythonize-") as scratch:
        partial = Path(scratch, target.name).absolute()
        # From standard input, so that the module records no file name.
        command = [*compiler(), *flags(), "-fPIC", *(f"-I{folder}" for folder in folders), "-x", "c", "-"]
        done = subprocess.run([*command, *link, "-lm", "-o", str(partial)], input=code.encode(), cwd=root)
        if done.returncode != 0:
            raise SystemExit(f"error: the C compiler failed on {source}.")
        partial.replace(target)


def cached(source: Path, root: Path, cache: Path) -> Path:
    """The module's place in `cache`, under a digest of all that it depends on and never a time stamp."""
    folders = {source.parent, root / SHARED_NATIVE}
    included = sorted(path for folder in folders for path in folder.glob("*") if path.suffix in INCLUDED)
    texts = [(path.name, path.read_bytes()) for path in [Path(__file__), source, *included]]
    tools = [sys.version, subprocess.run([*compiler(), "--version"], capture_output=True).stdout]
    digest = hashlib.sha256(repr((texts, tools, compiler(), flags(), pinned_version())).encode()).hexdigest()
    return cache / f"{module_name(source, root)}-{digest[:32]}"


def weight(source: Path) -> int:
    """The size of a module with the files that it includes."""
    names = re.findall(rb'(?m)^include "(.+)"', source.read_bytes())
    files = [source, *(source.parent / os.fsdecode(name) for name in names)]
    return sum(file.stat().st_size for file in files if file.is_file())


def in_parallel(work: Callable[[Path], object], sources: Sequence[Path]) -> None:
    """Do `work` in a child process for each source, the largest first so that no core idles at the end."""

    def report(source: Path) -> None:
        try:
            work(source)
        except OSError as error:
            raise SystemExit(f"error: {error}") from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None

    cores = int(os.environ.get("NIX_BUILD_CORES") or 0) or os.cpu_count() or 1
    children: list[BaseProcess] = []
    for source in sorted(sources, key=weight, reverse=True):
        load_cython()
        while len(running := [child.sentinel for child in children if child.is_alive()]) >= cores:
            wait(running)
        children.append(fork(report, source))
    for child in children:
        child.join()
    if any(child.exitcode for child in children):
        raise SystemExit(1)


def compile_package(root: Path, cache: Path, into: Path) -> None:
    """Put every module below `root` at its place below `into`, compiling those that `cache` lacks."""
    check_version()
    cache.mkdir(parents=True, exist_ok=True)
    modules = {source: cached(source, root, cache) for source in sorted(root.rglob("[!.]*.pyx"))}
    absent = [source for source, module in modules.items() if not module.is_file()]
    in_parallel(lambda source: compile_module(source, root, modules[source]), absent)
    for source, module in modules.items():
        target = into / source.relative_to(root).with_suffix(sysconfig.get_config_var("EXT_SUFFIX"))
        target.parent.mkdir(parents=True, exist_ok=True)
        # A new file, as a running program may have the old one mapped.
        shutil.copy(module, target.with_suffix(".partial"))
        target.with_suffix(".partial").replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="flakemill-cythonize",
        description="Compile .pyx files in place, with flakemill's Cython, flags and GIL guard.",
        epilog="Example: flakemill-cythonize count.pyx && python -c 'import count'",
    )
    parser.add_argument("sources", nargs="+", type=Path, metavar="FILE.pyx")
    parser.add_argument(
        "--root", type=Path, help="the folder that modules are imported from (default: each file's own)"
    )
    arguments = parser.parse_args()
    root = arguments.root and arguments.root.resolve()
    sources = [source.parent.resolve() / source.name for source in arguments.sources]
    for source in sources:
        if source.suffix != ".pyx" or not source.is_file():
            parser.error(f"{source} is not a .pyx file that exists")
    if root and not all(source.is_relative_to(root) for source in sources):
        parser.error("every file must lie under --root")
    check_version()
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    in_parallel(lambda pyx: compile_module(pyx, root or pyx.parent, pyx.with_suffix(suffix)), sources)


if __name__ == "__main__":
    main()

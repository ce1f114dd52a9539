"""Runs its unit tests and the fuzzer on a core built with bounds checks, AddressSanitizer and UBSan.

python -m tools.sanitize [--seconds 60] [--seed 0] [--tests PATH ...]

The build goes to build/sanitized, so the checkout's own stays as it is. It needs Linux and GCC.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from flakemill.builder import cythonize

ROOT = Path(__file__).absolute().parents[1]
COPY = ROOT / "build" / "sanitized"
# The tests that run the compiled core.
CORE_TESTS = [
    "tests/oracle/test_trace_search.py",
    "tests/unit/curation",
    *(f"tests/unit/records/test_{name}.py" for name in ("batches", "cleaning", "long_lines")),
    *(f"tests/unit/tokenizers/test_{name}.py" for name in ("subword_models", "trainer")),
    *sorted(map(str, ROOT.glob("tests/unit/tokenizers/test_core_*.py"))),
]


def build() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(
        ROOT / "core/flakemill", COPY / "flakemill", ignore=shutil.ignore_patterns("*.so", "*.pyc")
    )
    cythonize.compile_package(COPY, ROOT / "build" / "cython", COPY)


def runtime(name: str) -> str:
    path = subprocess.check_output([*cythonize.compiler(), f"-print-file-name={name}"], text=True).strip()
    if not Path(path).is_absolute():
        raise SystemExit(f"error: the C compiler has no {name}. Install gcc and g++, or set CC.")
    return path


def environment() -> dict[str, str]:
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(COPY), str(ROOT / "tests")]),
        # The sanitizer has to find C++'s `throw` when it starts, or Arrow's first exception aborts.
        "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so')}",
        # Python never frees everything, and its own allocator would hide a small object's bounds.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=4",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "PYTHONMALLOC": "malloc",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", default="60", help="for the fuzzer")
    parser.add_argument("--seed", default="0", help="for the fuzzer")
    parser.add_argument("--tests", nargs="*", default=CORE_TESTS, metavar="PATH", help="none: only fuzz")
    options = parser.parse_args()
    os.environ["FLAKEMILL_SANITIZE"] = "1"
    env = environment()
    build()
    commands = {"the fuzzer": ["tools.fuzz", "--seconds", options.seconds, "--seed", options.seed]}
    if options.tests:
        # Capturing the descriptors would swallow the sanitizer's report.
        commands["the unit tests"] = ["pytest", "-q", "--capture=sys", "--numprocesses=2", *options.tests]
    failed = [
        name
        for name, arguments in commands.items()
        if subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, env=env).returncode
    ]
    if failed:
        raise SystemExit(f"failed: {' and '.join(failed)}")


if __name__ == "__main__":
    main()

"""Makes .venv from a hashed lock, and installs this checkout in it.

Usage: make_venv.py run|test. It runs before anything is installed, so it uses the standard library only.
"""

import fcntl
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]
VENV = ROOT / ".venv"
LOCKS = ROOT / "tools" / "locks"
PYTHON = VENV / "bin" / "python"
BASE_PYTHON = os.path.realpath(sys.executable)
INDEXES = runpy.run_path(str(ROOT / "core/flakemill/host/toolchain/indexes.py"))
# The locks that each kind of environment installs. Its own comes last.
PEERS = sorted({lock.stem for lock in LOCKS.glob("*.txt")} - {"build", "run", "test"})
KINDS = {"run": ["build", "run"], "test": ["build", "run", *PEERS, "test"]}
# Twice quiet, which leaves only errors.
INSTALL = ["--disable-pip-version-check", "-qq", "install", "--no-deps"]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode != 0:
        raise SystemExit(f"error: this failed: {' '.join(map(str, command))}")


def pip() -> list[str | Path]:
    """The environment's pip. Until it has one, borrowing this Python's saves seconds over ensurepip."""
    if not (VENV / "bin" / "pip").exists():
        if subprocess.run([BASE_PYTHON, "-Ic", "import pip"], capture_output=True).returncode == 0:
            return [BASE_PYTHON, "-Im", "pip", "--python", PYTHON]
        run(PYTHON, "-Im", "ensurepip", "--default-pip")
    return [PYTHON, "-Im", "pip"]


def install_python_parts() -> None:
    """Debian ships the venv module's pip and the C headers apart from Python itself."""
    python = f"python{sys.version_info.major}.{sys.version_info.minor}"
    present = {
        f"{python}-venv": find_spec("ensurepip") is not None,
        f"{python}-dev": Path(sysconfig.get_path("include"), "Python.h").is_file(),
    }
    absent = [package for package, found in present.items() if not found]
    if not absent:
        return
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sys.base_prefix != "/usr" or not all(map(shutil.which, [*sudo, "apt-get"])):
        raise SystemExit(
            f"error: this Python lacks ensurepip or its C headers. Install {' and '.join(absent)}."
        )
    say(f"Installing Debian's {' and '.join(absent)}.")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], stdout=sys.stderr)  # it may fail for an unrelated repository
    run(*apt, "install", "--yes", "--no-install-recommends", *absent)


def recorded(name: str) -> str | None:
    return (VENV / name).read_text() if (VENV / name).is_file() else None


def make_venv() -> None:
    """Start afresh if the checkout has moved, Python has changed, or a lock may have lost a package."""
    origin = f"{ROOT} {sys.version}"
    locks_hold = all(recorded(lock.name) in (None, lock.read_text()) for lock in LOCKS.glob("*.txt"))
    if recorded("origin") == origin and locks_hold and PYTHON.exists():
        return
    say(f"Making {VENV}.")
    run(BASE_PYTHON, "-m", "venv", "--clear", "--without-pip", VENV)
    (VENV / "origin").write_text(origin)


def install_with_uv(*options: str) -> bool:
    """Many times quicker than pip. It may fail where pip would not, as with a login in a keyring."""
    uv = VENV / "bin" / "uv"
    if not uv.exists():
        return False
    command = [str(uv), "pip", "install", "--no-deps", *INDEXES["uv_options"](str(PYTHON)), *options]
    variables = INDEXES["uv_variables"](str(PYTHON))
    return subprocess.run(command, env=variables, capture_output=True).returncode == 0


def install_lock(name: str) -> None:
    lock = LOCKS / f"{name}.txt"
    if recorded(lock.name) is not None:
        return
    say(f"Installing {lock.relative_to(ROOT)}.")
    options = ["--only-binary=:all:", "--require-hashes", "-r", str(lock)]
    if name == "tokenizers-1.0":
        shutil.rmtree(VENV / name, ignore_errors=True)
        options.append(f"--target={VENV / name}")
    if not install_with_uv(*options):
        run(*pip(), *INSTALL, "--no-compile", *options)
    shutil.copy(lock, VENV)


def install_checkout() -> None:
    os.environ["FLAKEMILL_COMPILE_ON_IMPORT"] = "1"
    # Without isolation, so that the setuptools of the hashed lock does the work.
    options = ["--no-build-isolation", "--editable", str(ROOT)]
    if not install_with_uv(*options):
        run(*pip(), *INSTALL, "--no-index", *options)
    [packages] = VENV.glob("lib/python3*/site-packages")
    shutil.copy(ROOT / "tools/compile_on_import.py", packages / "_flakemill_compile_on_import.py")
    (packages / "flakemill_compile_on_import.pth").write_text("import _flakemill_compile_on_import\n")


def main() -> None:
    with Path(__file__).open() as this_file:
        fcntl.flock(this_file, fcntl.LOCK_EX)  # two launchers may start together
        install_python_parts()
        make_venv()
        for name in KINDS[sys.argv[1]]:
            install_lock(name)
        install_checkout()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)

"""Builds a Python package from its source archive, and makes the wheel $out.

Usage: build_wheel.py STANDARD_PATHS SOURCE, where the first is the file of flakemill.builder.standard_paths.
"""

import os
import pkgutil
import runpy
import shutil
import sys
import tomllib
import traceback
from pathlib import Path

ADVICE = (
    "flakemill: error: {name} has no wheel for the toolchain, and building it from its source failed:\n"
    "{reason}\n"
    'If it needs a program, such as "cxx-compiler", add that to `packages`. If it needs a Python package '
    "that it does not declare, add that to `pythonPackages`. Or ask for a version that has a wheel."
)
REASON_LINES = 25


def build(source: Path, top: Path) -> Path:
    shutil.unpack_archive(source, top / "source")
    [project] = (folder for folder in (top / "source").iterdir() if folder.is_dir())
    os.chdir(project)
    settings = Path("pyproject.toml")
    system = tomllib.loads(settings.read_text()).get("build-system", {}) if settings.is_file() else {}
    sys.path[:0] = [str(project / folder) for folder in system.get("backend-path", [])]
    backend = pkgutil.resolve_name(system.get("build-backend", "setuptools.build_meta:__legacy__"))
    (top / "wheel").mkdir()
    return top / "wheel" / str(backend.build_wheel(str(top / "wheel")))


def main(standard_paths: str, source: str) -> None:
    top = Path.cwd()
    os.environ.update(HOME=str(top), SOURCE_DATE_EPOCH="315532800", PYTHONDONTWRITEBYTECODE="1")
    os.environ.update(runpy.run_path(standard_paths)["provide"](top / "paths"))
    # The compiler's messages tell the cause, and the backend's own error seldom does.
    log, stderr = top / "log", os.dup(2)
    with log.open("w") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    try:
        shutil.copyfile(build(Path(source), top), os.environ["out"])
    except (Exception, SystemExit):
        sys.stdout.flush()
        traceback.print_exc(0)
        reason = "\n".join(log.read_text(errors="replace").splitlines()[-REASON_LINES:])
        os.dup2(stderr, 2)
        sys.exit(ADVICE.format(name=Path(source).name.partition("-")[2], reason=reason))


if __name__ == "__main__":
    main(*sys.argv[1:])

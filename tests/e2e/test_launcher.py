"""./mill and the locks that it installs from."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from markupsafe import _speedups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from flakemill.host.toolchain.package_cache import versions as versions_of
from support.project import CHECKOUT

# Stands in for tools/make_venv.py: notes the call, and makes a Python that prints its arguments.
MAKE_VENV = """
import pathlib, sys
venv = pathlib.Path(__file__).parents[1] / ".venv"
(venv / "bin").mkdir(parents=True, exist_ok=True)
(venv / "bin/python").write_text('#!/bin/sh\\nprintf "[%s]" "$@"\\n')
(venv / "bin/python").chmod(0o755)
(venv / f"{sys.argv[1]}.txt").touch()
print("made", sys.argv[1], file=sys.stderr)
sys.exit((venv.parent / "fail").exists())
"""


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    for name in ("pyproject.toml", "setup.py", "tools/locks/run.txt", "tools/compile_on_import.py"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    (root / "tools/make_venv.py").write_text(MAKE_VENV)
    shutil.copy(CHECKOUT / "mill", root)
    return root


def mill(checkout, *arguments, python=sys.executable):
    variables = {"PATH": "/usr/bin:/bin", "PYTHON": python}
    return subprocess.run(
        [checkout / "mill", *arguments], cwd="/", env=variables, capture_output=True, text=True
    )


def test_arguments_pass_through_and_only_results_reach_standard_output(checkout):
    done = mill(checkout, "build", "two words", "*")
    assert (done.stdout, done.stderr) == ("[-P][-m][flakemill][build][two words][*]", "made run\n")
    done = mill(checkout, "test", "-k", "a or b")
    assert (done.stdout, done.stderr) == ("[-m][tools.check][-k][a or b]", "made test\n")


def test_the_environment_is_remade_exactly_when_it_is_stale(checkout):
    mill(checkout)
    assert mill(checkout).stderr == ""
    for name in ("pyproject.toml", "tools/locks/run.txt"):
        (checkout / name).write_text("changed")
        assert mill(checkout).stderr == "made run\n", name
    assert mill(checkout.rename(checkout.with_name("moved"))).stderr == "made run\n"


def test_a_failed_set_up_runs_nothing_and_is_tried_again(checkout):
    (checkout / "fail").touch()
    done = mill(checkout)
    assert (done.returncode, done.stdout) == (1, "")
    (checkout / "fail").unlink()
    assert mill(checkout).stderr == "made run\n"


def test_the_core_is_compiled_when_it_is_first_imported_and_after_an_edit(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    [packages] = tmp_path.glob(".venv/lib/*/site-packages")
    shutil.copy(CHECKOUT / "tools/compile_on_import.py", packages)
    (packages / "a.pth").write_text(f"{tmp_path}/core\nimport compile_on_import\n")
    core = tmp_path / "core/flakemill"
    (core / "builder").mkdir(parents=True)
    (core / "__init__.py").touch()
    # Any compiled module will do, under its own name.
    copy = f"shutil.copy({_speedups.__file__!r}, into / 'flakemill')"
    (core / "builder/cythonize.py").write_text(
        f"import shutil\ndef compile_package(root, cache, into): {copy}"
    )
    (core / "_speedups.pyx").touch()

    def compiles(module):
        done = subprocess.run([tmp_path / ".venv/bin/python", "-Ic", f"import {module}"], capture_output=True)
        assert done.returncode == 0, done.stderr
        return b"Compiling" in done.stderr

    assert not compiles("flakemill")
    assert compiles("flakemill._speedups")
    assert not compiles("flakemill._speedups")
    (core / "shared.pxd").write_text("changed")
    assert compiles("flakemill._speedups")


def test_a_python_that_will_not_do_is_named(checkout):
    assert "needs Python 3.11, 3.12 or 3.13" in mill(checkout, python="/bin/false").stderr


def pins(*locks):
    text = "".join((CHECKOUT / "tools/locks" / lock).read_text() for lock in locks)
    return dict(re.findall(r"(?m)^(\S+)==(\S+).*\\\n +--hash=sha256:", text))


def test_the_locks_follow_what_is_declared():
    """If this fails, run ./mill relock."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    steps = tomllib.loads((CHECKOUT / "tools/locks/toolchain.toml").read_text())
    locked = json.loads((CHECKOUT / "prepare/toolchains/locked.json").read_text())
    building = project["build-system"]["requires"]
    for declared, versions in [
        (building + project["project"]["dependencies"], pins("build.txt", "run.txt")),
        (project["dependency-groups"]["test"], pins("build.txt", "run.txt", "test.txt")),
        (project["dependency-groups"]["accelerate"], pins("accelerate.txt")),
        (project["dependency-groups"]["megatron"], pins("megatron.txt")),
        (project["dependency-groups"]["tokenizers-1.0"], pins("tokenizers-1.0.txt")),
        (project["project"]["dependencies"], versions_of(locked["wheels"] + locked["cli"]["wheels"])),
        (building + steps["packages"], versions_of(locked["wheels"])),
    ]:
        for requirement in map(Requirement, declared):
            assert versions[canonicalize_name(requirement.name)] in requirement.specifier, requirement
    assert f"Cython=={locked['cython']['version']}" in building
    assert locked["conda"]["exclude"] == steps["conda"]["exclude"]


def test_the_locks_hold_no_address():
    for lock in [*CHECKOUT.glob("tools/locks/*"), CHECKOUT / "prepare/toolchains/locked.json"]:
        assert "://" not in lock.read_text()

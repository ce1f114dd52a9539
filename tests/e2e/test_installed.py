"""flakemill from a wheel, an sdist, Git and `nix run`. The checkout's compiled modules are reused."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from flakemill.host import library as own_library
from support.project import CHECKOUT, git, prefer

PIP_OPTIONS = ["--quiet", "--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]


@pytest.fixture
def user(project):
    """Someone outside the checkout."""
    project.env = {"PYTHONPATH": "", "FLAKEMILL_CYTHON_CACHE": str(CHECKOUT / "build/cython")}
    return project


@pytest.fixture
def clone(library, tmp_path):
    """A clone with all that pip needs, on a branch that is not the default one."""
    folder = shutil.copytree(library, tmp_path / "clone")
    git(folder, "checkout", "-qb", "topic")
    for name in own_library.files(CHECKOUT):
        shutil.copy(CHECKOUT / name, folder / name)
    prefer(folder, "locked")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "packaging", "--allow-empty")
    return folder


@pytest.fixture(scope="module")
def expected(library, tmp_path_factory):
    """The store path of the template's recipe, on the checkout's library."""
    folder = tmp_path_factory.mktemp("expected")
    subprocess.run([sys.executable, "-m", "flakemill", "init", folder, "--from", library], check=True)
    command = ["nix", "eval", "--raw", ".#datasets.sample.outPath"]
    return subprocess.check_output(command, cwd=folder, text=True)


def install(user, folder, requirement):
    """A new environment, which borrows the dependencies from this one."""
    user.run(sys.executable, "-m", "venv", "--without-pip", folder)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = [*PIP_OPTIONS, "--ignore-installed", "--no-compile"]
    user.run(folder / "bin/python", "-m", "pip", "install", *options, requirement)
    return folder / "bin"


def init_and_build(user, command, folder):
    user.run(command, "init", folder)
    return user.run(command, "build", "sample", "--flake", folder, "--no-link").stdout.strip()


def test_a_wheel_made_from_the_sdist_starts_a_project(user, clone, tmp_path, expected):
    (clone / "core/flakemill/stray.so").touch()
    script = "import os, sys, setuptools.build_meta as it; os.chdir(sys.argv[1]); it.build_sdist(sys.argv[2])"
    user.run(sys.executable, "-c", script, clone, tmp_path)
    user.run(sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, "-w", tmp_path, *tmp_path.glob("*.tar.gz"))
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    carried = [name.as_posix() for name in own_library.files(CHECKOUT)]
    assert {f"flakemill/host/_flake/{name}" for name in carried} <= names
    assert {name.removeprefix("core/") for name in carried if name.startswith("core/")} <= names
    assert not [name for name in names if "stray" in name or "__pycache__" in name]

    programs = install(user, tmp_path / "venv", wheel)
    assert init_and_build(user, programs / "flakemill", tmp_path / "demo") == expected
    assert (tmp_path / "demo/vendor/flakemill/setup.py").is_file()
    script = "import flakemill, sys; print(flakemill.HAS_C_BACKEND, len(flakemill.load(sys.argv[1])[0]))"
    assert user.run(programs / "python", "-c", script, Path(expected, "corpus.pkl")).stdout == "True 14\n"


def test_an_installation_from_git_points_the_flake_at_its_revision(user, clone, tmp_path, expected):
    revision = git(clone, "rev-parse", "HEAD").strip()
    git(clone, "checkout", "-q", "main")
    programs = install(user, tmp_path / "venv", f"git+{clone.as_uri()}@topic")
    assert init_and_build(user, programs / "flakemill", tmp_path / "demo") == expected
    locked = json.loads((tmp_path / "demo/flake.lock").read_text())["nodes"]["flakemill"]["locked"]
    assert (locked["url"], locked["rev"]) == (clone.as_uri(), revision)
    assert not (tmp_path / "demo/vendor").exists()


def test_nix_run_gives_the_command_line(user, clone, tmp_path, expected):
    assert user.nix("run", clone, "--", "--version").stdout.startswith("flakemill 0.")
    user.nix("build", clone)
    assert init_and_build(user, user.folder / "result/bin/flakemill", tmp_path / "demo") == expected


def test_nix_flake_init_gives_the_same_project(user, library, expected):
    (user.folder / ".gitignore").unlink()
    assert "inputs.flakemill.url" in user.nix("flake", "init", "--template", library).stderr
    text = (user.folder / "flake.nix").read_text()
    user.write("flake.nix", text.replace("/path/to/flakemill", str(library)))
    user.commit()
    assert str(user.nix_build("datasets.sample")) == expected

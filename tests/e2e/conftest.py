"""Fixtures for tests that run real Nix."""

import os
import secrets
import subprocess
import sys

import pytest

from flakemill.host.nix import sandbox_probe
from support.project import CHECKOUT, Project, snapshot_library

NIX_CONFIG = """
experimental-features = nix-command flakes
sandbox = true
sandbox-fallback = false
substituters =
warn-dirty = false
"""


@pytest.fixture(scope="session", autouse=True)
def nix_ready(tmp_path_factory):
    """Nix with the sandbox on and no binary cache, and the locked toolchain in its store."""
    # An empty registry keeps `nix develop` from looking for nixpkgs on the network.
    registry = tmp_path_factory.mktemp("nix") / "registry.json"
    registry.write_text('{"version": 2, "flakes": []}')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "NIX_CONFIG", f"{NIX_CONFIG}flake-registry = {registry}\n{os.environ.get('NIX_CONFIG', '')}"
        )
        done = subprocess.run(
            [sys.executable, "-m", "flakemill", "setup"], cwd=CHECKOUT, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        if not sandbox_probe.works():
            pytest.skip("needs a machine on which Nix's sandbox works")
        yield


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """flakemill's flake, as a Git repository that other flakes can name."""
    return snapshot_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def project(tmp_path, library):
    return Project(tmp_path / "project", library)


@pytest.fixture
def nonce():
    """Text that no earlier run has used. A step that holds it is not in the store yet."""
    return secrets.token_hex(8)


@pytest.fixture
def checkout(tmp_path, library):
    """A fresh clone of flakemill itself."""
    clone = Project(tmp_path / "unused", library)
    clone.folder = tmp_path / "flakemill"
    subprocess.run(["git", "clone", "-q", library, clone.folder], check=True)
    return clone

"""`toolchain = "auto"`, and what happens where nixpkgs cannot be fetched."""

import json
import socket

import pytest

from flakemill.host import nix
from support.project import CHECKOUT, git, prefer, snapshot_library

pytestmark = pytest.mark.current_nix

STEP = 'datasets.demo.prepare = { commands = "touch a"; drop = [ "a" ]; };'


@pytest.fixture
def offline(project, tmp_path):
    """A project on a library that prefers nixpkgs on any Nix, and whose nixpkgs lies behind a closed port."""
    project.library = snapshot_library(tmp_path / "library")
    prefer(project.library, "nixpkgs")
    lock = json.loads((project.library / "flake.lock").read_text())
    lock["nodes"]["nixpkgs"]["locked"] |= {"rev": "0" * 40, "narHash": "sha256-" + "B" * 42 + "A="}
    (project.library / "flake.lock").write_text(json.dumps(lock))
    git(project.library, "commit", "-qam", "prefer nixpkgs")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env = {
            "https_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "no_proxy": "",
            "NO_PROXY": "",
        }
        yield project


def test_auto_follows_the_version_of_nix(project):
    outputs = f"import {CHECKOUT}/prepare {{ nixpkgs = null; }} {{ {STEP} }}"
    name = f"({outputs}).legacyPackages.x86_64-linux._flakemill.environment.name"
    done = project.nix("eval", "--impure", "--raw", "--expr", name)
    assert done.stdout == ("locked" if nix.version() < (2, 18) else "nixpkgs")


def test_auto_falls_back_and_says_so(offline):
    offline.declare(STEP, toolchain=None)
    done = offline.flakemill("build", "demo", "--json")
    assert "nixpkgs cannot be fetched, so this uses the locked toolchain" in done.stderr
    assert 'Add `toolchain = "locked";`' in done.stderr
    assert json.loads(done.stdout)[0]["manifest"]["toolchain"]["name"] == "locked"


def test_a_named_toolchain_is_replaced_only_on_request(offline):
    offline.declare(STEP, toolchain="nixpkgs")
    assert "use `--toolchain locked`" in offline.flakemill("build", "demo", ok=False).stderr
    assert offline.build("demo", "--toolchain", "locked") == offline.path_of("locked.datasets.demo")

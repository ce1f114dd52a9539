"""Fetching a locked toolchain, here a tiny one, from mirrors on loopback into a store of its own."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from flakemill._files import sha256_of
from flakemill.errors import BuildError, FetchError
from flakemill.host import nix
from flakemill.host.toolchain import locked
from support.packages import make_conda_package, make_wheel, only_index

pytestmark = pytest.mark.current_nix

DOWNLOADS = """
let
  fixed = name: outputHashMode: outputHash: derivation {{
    inherit name outputHashMode outputHash;
    outputHashAlgo = "sha256"; system = "builtin"; builder = "builtin:missing";
  }};
  tree = fixed "tiny" "recursive" "{tree_hash}";
  wheel = fixed "{wheel.name}" "flat" "{wheel_hash}";
  built = derivation {{
    name = "built"; system = "builtin"; builder = "builtin:buildenv";
    derivations = "true 5 1 ${{tree}}"; manifest = wheel;
  }};
in {{ tree = tree.outPath; wheel = wheel.outPath; derivation = built.drvPath; path = built.outPath; }}
"""


def describe(file, **more):
    return {"name": "tiny", "version": "1.0", "file": file.name, "sha256": sha256_of(file), **more}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    variables = only_index(folder / "wheels") | {
        "FLAKEMILL_CONDA_CHANNEL": f"http://127.0.0.1:{server.server_port}/channel",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "NIX_REMOTE": str(tmp_path / "store"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    nix.settings.cache_clear()  # which names the store
    yield folder
    nix.settings.cache_clear()
    server.shutdown()
    server.server_close()


@pytest.fixture
def wanted(mirror, tmp_path):
    """Downloads as the Nix library would describe them."""
    files = {"share/kept": b"kept", "info/left-out": b""}
    package = make_conda_package(mirror / "channel/noarch", "tiny", files)
    wheel = make_wheel(mirror / "wheels", "tiny")
    (tmp_path / "expected/share").mkdir(parents=True)
    (tmp_path / "expected/share/kept").write_bytes(b"kept")
    tree_hash = nix.run("nix", "hash", "path", str(tmp_path / "expected")).strip()
    expression = DOWNLOADS.format(tree_hash=tree_hash, wheel=wheel, wheel_hash=sha256_of(wheel))
    paths = json.loads(nix.run("nix", "eval", "--json", "--expr", expression))
    return {
        "format": 1,
        "python": "3.12",
        "conda": {
            "name": "tiny",
            "path": paths["tree"],
            "exclude": ["info"],
            "packages": [describe(package, subdir="noarch")],
        },
        "wheels": [describe(wheel, path=paths["wheel"])],
        "built": [
            {
                "derivation": paths["derivation"],
                "path": paths["path"],
                "needs": [paths["tree"], paths["wheel"]],
            }
        ],
    }


def is_built(wanted):
    return not nix.missing([wanted["built"][0]["path"]])


def test_it_survives_garbage_collection_and_comes_again_from_the_cache(wanted, mirror, tmp_path):
    store = ["--store", str(tmp_path / "store")]
    locked.ensure_locked(wanted)
    nix.run("nix-store", *store, "--gc")
    assert is_built(wanted)

    shutil.rmtree(mirror)
    shutil.rmtree(locked.roots_folder())
    nix.run("nix-store", *store, "--delete", wanted["built"][0]["path"], wanted["conda"]["path"])
    assert not is_built(wanted)
    locked.ensure_locked(wanted)
    assert is_built(wanted)


@pytest.mark.parametrize("pattern", ["channel/noarch/*", "wheels/*"])
def test_changed_bytes_are_refused_and_not_cached(wanted, mirror, pattern):
    file = next(mirror.glob(pattern))
    original = file.read_bytes()
    file.write_bytes(original + b"more")
    with pytest.raises(FetchError, match=r"SHA-256|HASHES"):
        locked.ensure_locked(wanted)
    assert not is_built(wanted)
    file.write_bytes(original)
    locked.ensure_locked(wanted)
    assert is_built(wanted)


@pytest.mark.parametrize(
    ("folder", "fix"), [("channel", "FLAKEMILL_CONDA_CHANNEL"), ("wheels", "PIP_INDEX_URL")]
)
def test_a_failed_download_names_the_mirror_setting(wanted, mirror, folder, fix):
    shutil.rmtree(mirror / folder)
    with pytest.raises(FetchError, match=fix):
        locked.ensure_locked(wanted)


def test_a_lock_of_a_later_format_is_refused(wanted):
    with pytest.raises(BuildError, match="Upgrade flakemill"):
        locked.ensure_locked(wanted | {"format": locked.FORMAT + 1})

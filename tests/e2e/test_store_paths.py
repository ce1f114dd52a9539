"""What enters a store path: which edits to flakemill move the compiled core, a step or a source."""

import json
import shutil
import subprocess

import pytest

PATHS = """
let
  own = (import LIBRARY/prepare { nixpkgs = null; } {
    toolchain = "locked";
    datasets.unpacked.src = {
      url = "https://example.com/a.zip";
      hash = "sha256-Rpbe2oUcTSOF8mtY8uE/ntnwjqe0Kj9MK5ep0IRIh4w=";
      unpack = true;
    };
    datasets.step.prepare = { commands = "echo > o"; drop = [ "o" ]; };
  }).legacyPackages.x86_64-linux;
in
builtins.mapAttrs (_: it: it.outPath) (own.datasets // own._flakemill.environment.extensions)
"""
STEPS = {"step"}
SHARED, TOKENIZERS = "flakemill/_native", "flakemill/tokenizers/_native"


def paths(library):
    command = ["nix", "eval", "--impure", "--json", "--expr", PATHS.replace("LIBRARY", str(library))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def before(library):
    return paths(library)


@pytest.fixture
def copy(library, tmp_path):
    return shutil.copytree(library, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))


def moved(copy, before):
    after = paths(copy)
    return {name for name in before if after[name] != before[name]}


def edit(copy, *patterns):
    for pattern in patterns:
        files = list((copy / "core/flakemill").glob(pattern))
        assert files, pattern
        for file in files:
            file.write_text(file.read_text() + "\n")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("cli/**/*.py", set()),
        ("host/**/*.py", set()),
        ("fetch/unpack.py", {"unpacked"}),
        ("loading/*.py", STEPS),
        ("builder/step.py", STEPS),
        ("tokenizers/_native/*.px[di]", STEPS | {TOKENIZERS}),
        ("_native/*.pyx", STEPS | {SHARED}),
    ],
)
def test_an_edit_moves_only_what_is_made_of_it(copy, before, pattern, expected):
    edit(copy, pattern)
    assert moved(copy, before) == expected


def test_the_hub_client_is_in_no_step_and_no_source(copy, before):
    edit(copy, "fetch/hub.py", "fetch/transfer.py", "fetch/pinned.py")
    assert moved(copy, before) == set()


def test_a_shared_header_compiles_every_folder(copy, before):
    edit(copy, "_native/*.h")
    assert moved(copy, before) == before.keys() - {"unpacked"}


def test_data_files_travel_with_their_folder(copy, before):
    (copy / "core/flakemill/loading/table.json").write_text("{}")
    assert moved(copy, before) == STEPS


@pytest.mark.parametrize(
    ("wheel", "expected"),
    [("typer", set()), ("numpy", STEPS | {"unpacked"})],
)
def test_a_new_wheel_moves_only_what_runs_with_it(copy, before, wheel, expected):
    file = copy / "prepare/toolchains/locked.json"
    lock = json.loads(file.read_text())
    [entry] = [
        it for part in (lock, lock["tests"], lock["cli"]) for it in part["wheels"] if it["name"] == wheel
    ]
    entry.update(version="99", sha256="1" * 64)
    file.write_text(json.dumps(lock))
    assert moved(copy, before) == expected


def test_what_is_not_source_moves_nothing(copy, before):
    package = copy / "core/flakemill"
    for path in [*package.rglob("*.py*"), *copy.glob("prepare/toolchains/scripts/*")]:
        path.chmod(0o755)
    for folder in ("empty", "__pycache__", "unlisted"):
        (package / folder).mkdir()
    for stray in ("stray.so", "stray.c", ".#errors.py", "errors.py~", "__pycache__/a.pyc", "unlisted/a.py"):
        (package / stray).write_bytes(b"# stray")
    with (copy / "pyproject.toml").open("a") as file:
        file.write("\n[tool.other]\n")
    assert moved(copy, before) == set()

"""`flakemill why`."""

import json
import shutil

import pytest

from support.project import git, snapshot_library

FLAKE = """
datasets.base = {
  src = ./data;
  prepare = { directoryPath = ./scripts; commands = "python clean.py"; drop = [ "a" ]; env.SIZE = "1"; };
};
datasets.top.prepare = { copyDatasets = [ "base" ]; commands = "cp inputs/base/a b"; drop = [ "b" ]; };
"""


def set_up(project):
    project.write("data/rows.txt", "1\n")
    project.write("data/same.txt", "1\n")
    project.write("scripts/clean.py", "open('a', 'w')\n")
    project.declare(FLAKE)


def test_since_the_last_build(project, nonce):
    set_up(project)
    project.flakemill("build", "top")
    assert project.flakemill("why", "top").stdout == "top: nothing has changed since its last build.\n"

    project.write("scripts/clean.py", f"open('a', 'w')  # {nonce}\n")
    project.write("data/rows.txt", "2\n")
    project.declare(FLAKE.replace('"1"', '"2"'))
    assert project.flakemill("why", "base").stdout.splitlines() == [
        "base has changed since its last build, so it will be rebuilt:",
        "  - data/rows.txt changed",
        "  - scripts/clean.py changed",
        '  - env.SIZE went from "1" to "2"',
    ]
    assert "  - data/rows.txt changed (affects base, and so top)\n" in project.flakemill("why", "top").stdout
    assert not project.path_of("datasets.base").exists()


@pytest.mark.current_nix
def test_since_a_revision(project, tmp_path):
    project.library = snapshot_library(tmp_path / "library")
    hub = """datasets.hub.src = { dataset = "a/b"; hash = "HASH"; };
    datasets.hub.prepare = { commands = ""; drop = [ "." ]; };"""
    project.declare(hub.replace("HASH", "1" * 64))
    project.nix("flake", "lock")
    first = project.commit()
    assert "no earlier one" in project.flakemill("why", "hub").stdout

    lock_file = project.library / "prepare/toolchains/locked.json"
    lock = json.loads(lock_file.read_text())
    numpy = next(wheel for wheel in lock["wheels"] if wheel["name"] == "numpy")
    version = numpy["version"]
    numpy |= {"version": "9.0", "sha256": "0" * 64}
    lock_file.write_text(json.dumps(lock))
    git(project.library, "commit", "-qam", "another NumPy")
    project.nix("flake", "update")
    set_up(project)
    project.declare(hub.replace("HASH", "2" * 64) + FLAKE)
    project.commit()

    (report,) = json.loads(project.flakemill("why", "hub", "--since", first, "--json").stdout)
    assert report["reasons"] == ["the source's hash changed", f"numpy went from {version} to 9.0"]
    assert project.flakemill("why", "top", "--since", "HEAD~").stdout == "top is new since HEAD~.\n"
    assert "Git knows no commit `nope`" in project.flakemill("why", "hub", "--since", "nope", ok=False).stderr


DIAMONDS = """
datasets = builtins.listToAttrs (builtins.genList (n: {
  name = "d${toString n}";
  value.prepare = {
    copyDatasets = map (back: "d${toString (n - back)}") (builtins.filter (back: back <= n) [ 1 2 ]);
    pythonPath = if n == 0 then [ ./shared ] else [ ];
    commands = "touch o"; drop = [ "o" ];
  };
}) 40) // { BROKEN };
trainings.sweep = {
  copyDatasets = [ "d39" ]; commands = ""; drop = [ "." ];
  configurations = { a.rate = RATE; b.rate = 2; };
};
"""


def test_each_root_cause_is_told_once_by_its_path_in_the_project(project):
    def declare(broken, rate):
        project.declare(DIAMONDS.replace("BROKEN", broken).replace("RATE", rate))
        git(project.folder, "mv", "-f", "flake.nix", "sub/flake.nix")

    project.write("sub/shared/text.py", "")
    declare('unrelated.prepare = abort "broken";', "1")
    project.nix("flake", "lock", "./sub")
    project.commit()
    project.write("sub/shared/text.py", "# changed")
    declare("", "1.0")
    assert project.flakemill("why", "sweep", "--since", "HEAD", "--flake", "sub").stdout.splitlines() == [
        "Each of trainings.sweep.a, trainings.sweep.b has changed since HEAD, so it will be rebuilt:",
        "  - the setting rate went from 1 to 1.0 (affects trainings.sweep.a)",
        "  - shared/text.py changed (affects d0, and so d2, d1, d4, d3, d6, d5 and 35 more)",
    ]


def test_a_note_that_cannot_be_written_fails_no_build(project, tmp_path):
    set_up(project)
    (tmp_path / "cache/flakemill").mkdir(parents=True)
    (tmp_path / "cache/flakemill/projects").write_text("not a folder")
    done = project.flakemill("build", "top", env={"XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert "could not be noted" in done.stderr
    assert (project.folder / "result/b").exists()


@pytest.mark.current_nix
@pytest.mark.parametrize("is_locked", [True, False])
def test_a_clone_of_flakemill_that_has_moved_is_named(project, tmp_path, nonce, is_locked):
    project.library = snapshot_library(tmp_path / "clone")
    project.declare("")
    if is_locked:
        project.nix("flake", "lock")
        # As on a machine whose store does not have this commit yet.
        lock = json.loads((project.folder / "flake.lock").read_text())
        lock["nodes"]["flakemill"]["locked"] |= {"rev": nonce * 2 + "0" * 8, "narHash": f"sha256-{'A' * 43}="}
        project.write("flake.lock", json.dumps(lock))
        assert "If it lacks the locked commit" in project.flakemill("list", ok=False).stderr
    shutil.move(project.library, tmp_path / "moved")
    said = project.flakemill("list", ok=False).stderr
    assert str(project.library) in said
    assert "inputs.NAME.url" in said

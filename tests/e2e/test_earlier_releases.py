"""Today's command line on flakes that pin an earlier release."""

import json
import subprocess

import pytest

from support.project import CHECKOUT, Project, git

FIRST_RELEASE, SECOND_RELEASE = "5991ab3", "eefea39"
FLAKE = """
  datasets.words = {
    src = ./data;
    prepare = { shards = "files"; commands = "cat $dataset/* > all.txt"; drop = [ "all.txt" ]; };
  };
  datasets.joined.prepare = {
    copyDatasets = [ "words" ];
    env.END = "%s";
    commands = "(cat inputs/words/shards/*/all.txt; echo $END) > joined.txt";
    drop = [ "joined.txt" ];
  };
"""


def pinning(release, folder):
    known = subprocess.run(["git", "cat-file", "-e", release], cwd=CHECKOUT, capture_output=True)
    if known.returncode != 0:
        pytest.skip(f"this copy's Git history lacks commit {release}")
    git(folder, "clone", "-q", "--no-checkout", CHECKOUT, "clone")
    git(folder / "clone", "checkout", "-q", "-B", "main", release)
    # These steps need no compiled module, and compiling would take a minute.
    git(folder / "clone", "rm", "-q", "*.pyx")
    git(folder / "clone", "commit", "-qm", "plain")
    project = Project(folder / "project", folder / "clone")
    project.write("data/a.txt", "one\n")
    project.write("data/b.txt", "two\n")
    project.declare(FLAKE % "end")
    return project


def test_the_second_is_built_listed_shown_explained_and_frozen(tmp_path):
    project = pinning(SECOND_RELEASE, tmp_path)
    result = project.build("joined")
    assert (result / "joined.txt").read_text() == "one\ntwo\nend\n"
    assert result == project.path_of("datasets.joined")
    assert [row["name"] for row in json.loads(project.flakemill("list", "--json").stdout)] == [
        "joined",
        "words",
    ]
    assert "joined.txt" in project.flakemill("show", "joined").stdout
    assert len(list((project.build("words", "--src", "data/b.txt") / "shards").iterdir())) == 1
    project.declare(FLAKE % "other")
    assert 'env.END went from "end" to "other"' in project.flakemill("why", "joined").stdout
    project.flakemill("freeze", "words")
    assert (project.build("joined") / "joined.txt").read_text() == "one\ntwo\nother\n"


def test_the_first_gets_its_upgrade_step(tmp_path):
    assert "nix flake update" in pinning(FIRST_RELEASE, tmp_path).flakemill("build", "words", ok=False).stderr

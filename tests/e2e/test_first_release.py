"""Today's command line on a flake that pins the first release, which speaks plan protocol 1."""

import json
import subprocess

import pytest

from support.project import CHECKOUT, Project, git

FIRST_RELEASE = "5991ab3"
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


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    known = subprocess.run(["git", "cat-file", "-e", FIRST_RELEASE], cwd=CHECKOUT, capture_output=True)
    if known.returncode != 0:
        pytest.skip(f"this copy's Git history lacks commit {FIRST_RELEASE}")
    clone = tmp_path_factory.mktemp("first-release")
    git(clone, "clone", "-q", "--no-checkout", CHECKOUT, ".")
    git(clone, "checkout", "-q", "-B", "main", FIRST_RELEASE)
    return clone


@pytest.fixture
def project(tmp_path, first_release):
    project = Project(tmp_path / "project", first_release)
    project.write("data/a.txt", "one\n")
    project.write("data/b.txt", "two\n")
    project.declare(FLAKE % "end")
    return project


def test_it_is_built_listed_shown_and_explained(project):
    result = project.build("joined")
    assert (result / "joined.txt").read_text() == "one\ntwo\nend\n"
    assert result == project.path_of("datasets.joined")
    assert [row["name"] for row in json.loads(project.flakemill("list", "--json").stdout)] == [
        "joined",
        "words",
    ]
    assert "joined.txt" in project.flakemill("show", "joined").stdout
    project.declare(FLAKE % "other")
    assert 'env.END went from "end" to "other"' in project.flakemill("why", "joined").stdout


def test_a_command_that_needs_a_newer_one_says_so(project):
    assert "pins a flakemill that cannot freeze" in project.flakemill("freeze", "words", ok=False).stderr

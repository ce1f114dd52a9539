import os
from pathlib import Path

import pytest

from flakemill.builder import drop, workspace
from flakemill.errors import BuildError


@pytest.fixture
def step(tmp_path):
    """Runs `make` in a working directory that was given two files, and returns what `entries` keep."""
    work = tmp_path / "work"
    (work / "lib").mkdir(parents=True)
    (work / "lib/clean.py").write_text("")
    (work / "corpus.pkl").write_text("stale")
    given = workspace.mark_given(work)

    def run(entries, *made):
        for name in made:
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(name)
        return [str(path) for path in drop.select(entries, work, workspace.made_since(work, given), "step")]

    run.work = work
    return run


def test_a_dot_keeps_what_was_made_and_nothing_that_was_given(step):
    assert step(["."], "b/c.txt", ".hidden", "lib/new", "lib/__pycache__/x.pyc") == [
        ".hidden",
        "b/c.txt",
        "lib/new",
    ]


def test_files_folders_and_globs(step):
    made = ("a.bin", "a.log", "x/y/z.idx", "tok/vocab", "n[1].txt", "n1.txt")
    assert step(["*.bin", "**/*.idx", "./tok/", "n[1].txt"], *made) == [
        "a.bin",
        "n[1].txt",
        "tok/vocab",
        "x/y/z.idx",
    ]


def test_a_stale_file_from_the_recipe_is_not_taken_for_a_result(step):
    with pytest.raises(BuildError, match=r"did not make `corpus\.pkl`.*came with directoryPath"):
        step(["corpus.pkl"])
    assert step(["corpus.pkl"], "corpus.pkl") == ["corpus.pkl"]


@pytest.mark.parametrize("entry", ["link", "link/secret", "."])
def test_a_link_out_of_the_working_directory_is_refused(step, tmp_path, entry):
    (tmp_path / "secret").write_text("")
    (step.work / "link").symlink_to(tmp_path)
    with pytest.raises(BuildError, match="points outside the working directory"):
        step([entry])


def test_a_link_inside_is_followed_unless_it_loops(step):
    (step.work / "latest").symlink_to("runs/1")
    assert step(["latest"], "runs/1/model") == ["latest/model"]
    assert step(["latest/model"]) == ["latest/model"]
    (step.work / "runs/1/up").symlink_to("..")
    with pytest.raises(BuildError, match="folder that holds it"):
        step(["runs"])


def test_a_pipe_is_refused(step):
    os.mkfifo(step.work / "pipe")
    with pytest.raises(BuildError, match="`pipe` is a broken link, a pipe or a socket"):
        step(["."])


def test_a_file_that_names_the_toolchain_is_refused(step, tmp_path):
    (step.work / "log").write_text("File /nix/store/abc-python/lib/os.py")
    with pytest.raises(BuildError, match="`log` names the toolchain"):
        drop.copy_out([Path("log")], step.work, tmp_path / "out", ["/nix/store/abc-python"], "step")

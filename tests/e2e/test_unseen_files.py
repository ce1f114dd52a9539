"""Every way in which Git hands Nix other files than the user sees is named, with a fix that works."""

import re

import pytest

from support.project import git

pytestmark = pytest.mark.current_nix

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"


@pytest.fixture
def project(project):
    project.write("data/a.txt", "old\n")
    project.write("data/b.txt", "b\n")
    project.declare("datasets.d.src = ./data;")
    project.nix("flake", "lock")
    project.commit()
    return project


def refusal(project):
    """Why the build stopped. One that does not stop must have the files that are on disk."""
    done = project.flakemill("build", "d", "--out", project.folder.parent / "copy", "--no-link", ok=None)
    if done.returncode:
        return done.stderr
    built, seen = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.txt")}
        for folder in (project.folder.parent / "copy", project.folder / "data")
    )
    project.run("rm", "-rf", project.folder.parent / "copy")
    assert built == seen
    return ""


def add_repository(project, tmp_path, how):
    inner = tmp_path / "inner"
    git(tmp_path, "init", "-q", inner)
    (inner / "c.txt").write_text("c\n")
    git(inner, "add", "-A")
    git(inner, "commit", "-qm", "c")
    git(project.folder, "-c", "protocol.file.allow=always", *how, "-q", inner, "data/more")


def overlooked(flag):
    def arrange(project):
        git(project.folder, "update-index", flag, "data/a.txt")
        project.write("data/a.txt", "new\n", track=False)

    return arrange


def converted(attributes, content):
    def arrange(project):
        git(project.folder, "config", "filter.upper.clean", "tr a-z A-Z")
        project.write(".gitattributes", f"a.txt {attributes}\n")
        project.write("data/a.txt", content)
        project.commit()

    return arrange


def ignored(project):
    project.write(".git/info/exclude", "c.txt\n", track=False)
    project.write("data/c.txt", "c\n", track=False)


def ignored_folder(project):
    project.write(".git/info/exclude", "more/\n", track=False)
    project.write("data/more/c.txt", "c\n", track=False)


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda project: project.write("data/c.txt", "c\n", track=False), "does not track data/c.txt"),
        (ignored, "does not track data/c.txt"),
        (ignored_folder, "does not track data/more"),
        (overlooked("--assume-unchanged"), "overlook your changes to data/a.txt"),
        (overlooked("--skip-worktree"), "overlook your changes to data/a.txt"),
        (converted("text", "a\r\n"), "line ends of data/a.txt"),
        (converted("filter=upper", "a\n"), "filters or converts data/a.txt"),
        (converted("export-subst", "$Format:%h$\n"), "filters or converts data/a.txt"),
        (converted("export-ignore", "a\n"), "data/a.txt has `export-ignore`"),
    ],
)
def test_a_difference_is_named_and_its_fix_works(project, arrange, cause):
    arrange(project)
    if not (said := refusal(project)):  # versions of Nix differ in what they ask Git for
        return
    assert cause in said
    attributes = re.search(r"Give it `(.*)` in", said)
    project.write(".gitattributes", f"a.txt {attributes[1] if attributes else ''}\n")
    if command := re.search(r"[Rr]un: (git .*)", said):
        project.run("sh", "-c", command[1])
    project.commit()
    assert not refusal(project)


@pytest.mark.parametrize("how", [("submodule", "add"), ("clone",)])
def test_a_repository_inside_a_source_is_named(project, tmp_path, how):
    add_repository(project, tmp_path, how)
    assert "data/more is a Git submodule or repository" in refusal(project)
    for path in ("./data/more", "./data/more/c.txt"):
        project.declare(f"datasets.d.src = {path};")
        assert "data/more is a Git submodule" in project.flakemill("build", "d", ok=None).stderr


def test_a_submodule_that_was_never_checked_out_is_named(project, tmp_path):
    add_repository(project, tmp_path, ("submodule", "add"))
    project.commit()
    git(project.folder, "submodule", "deinit", "-q", "data/more")
    assert "data/more is a Git submodule" in refusal(project)
    project.declare("datasets.d.src = ./data/more;")
    project.commit()
    assert "data/more is a Git submodule" in project.flakemill("build", "d", ok=None).stderr


def test_what_an_editor_leaves_and_a_trials_ignored_output_stop_nothing(project):
    project.write("scripts/.gitignore", "*.jsonl\n")
    for name in "scripts/trial.jsonl", "scripts/.a.py.swp", "data/.DS_Store", "data/a.md~":
        project.write(name, "", track=False)
    project.declare(
        """datasets.d = {
          src = ./data;
          prepare = { directoryPath = ./scripts; commands = "cp $dataset/* ."; drop = [ "*.txt" ]; };
        };"""
    )
    assert not refusal(project)
    project.write("scripts/stop-words.txt", "the\n", track=False)
    assert "directoryPath: Git does not track scripts/stop-words.txt" in refusal(project)


def test_a_sparse_checkout_is_named(project):
    git(project.folder, "sparse-checkout", "set", "--no-cone", "/*", "!/data/b.txt")
    assert "data/b.txt is left out of this sparse checkout" in refusal(project)


def test_a_source_of_lfs_pointers_is_refused(project):
    project.write("data/a.txt", POINTER)
    assert "datasets.d.src: data/a.txt is in Git LFS" in project.flakemill("build", "d", ok=False).stderr


def test_an_overlooked_change_to_the_flake_or_a_shared_module_is_named(project):
    project.write("shared/rules.py", "")
    project.declare(
        'datasets.d.prepare = { pythonPath = [ ./shared ]; commands = "touch o"; drop = [ "o" ]; };'
    )
    project.commit()
    git(project.folder, "update-index", "--assume-unchanged", "flake.nix")
    project.write(
        "flake.nix", (project.folder / "flake.nix").read_text().replace("touch", "echo >"), track=False
    )
    project.write("shared/more.py", "", track=False)
    said = project.flakemill("build", "d", ok=False).stderr
    is_stale = (project.nix_build("datasets.d") / "o").read_text() == ""  # a current Nix sees the change
    assert ("overlook your changes to flake.nix" in said) == is_stale
    assert "pythonPath: Git does not track shared/more.py" in said


@pytest.mark.parametrize("target", ["{}/outside.txt", "../../outside.txt", "gone.txt"])
def test_a_link_that_nix_cannot_follow_is_named(project, target):
    (project.folder.parent / "outside.txt").write_text("c\n")
    (project.folder / "data/c.txt").symlink_to(target.format(project.folder.parent))
    git(project.folder, "add", "data")
    assert "data/c.txt is a link to" in project.flakemill("build", "d", ok=False).stderr


def test_a_source_that_is_a_link_to_elsewhere_is_named(project):
    (project.folder / "data").symlink_to((project.folder / "data").rename(project.folder.parent / "away"))
    git(project.folder, "add", "--all")
    assert "data is a link to" in project.flakemill("build", "d", ok=False).stderr

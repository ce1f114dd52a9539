"""What `flakemill init` writes and what it leaves alone. test_installed.py builds the project."""

from pathlib import Path

import pytest

from flakemill.cli.commands import init
from flakemill.cli.options import ToolchainName
from flakemill.errors import InvalidValueError
from flakemill.host.project import creating, flakemill_input
from support.project import git


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_it_joins_an_existing_repository_and_keeps_its_files(project):
    project.write(".gitignore", "data/\nvendor/\n")
    project.write("notes.txt", "mine", track=False)
    init.command(project.folder, toolchain=ToolchainName.nixpkgs)
    assert (project.folder / ".gitignore").read_text() == "data/\nvendor/\n"
    assert git(project.folder, "ls-files", "--others") == "notes.txt\n"
    assert 'toolchain = "nixpkgs";' in (project.folder / "flake.nix").read_text()
    assert "library=vendor/flakemill" in (project.folder / creating.WORKFLOW).read_text()


@pytest.mark.parametrize("name", ["flake.nix", "data/reviews.jsonl", "datasets"])
def test_nothing_is_written_if_a_file_is_in_the_way(project, name):
    project.write(name, "mine")
    before = contents(project.folder)
    with pytest.raises(InvalidValueError, match=f"{name}.* is in the way"):
        init.command(project.folder)
    assert contents(project.folder) == before


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="too long"):
        creating._write(tmp_path / "new", {Path("a/b"): b"", Path("x" * 300): b""})
    assert not contents(tmp_path)


def test_a_shallow_clone_will_do(project, library, tmp_path):
    git(library, "clone", "--quiet", "--depth=1", library.as_uri(), tmp_path / "shallow")
    init.command(project.folder, str(tmp_path / "shallow"))
    assert project.path_of("datasets.sample").name.endswith("-sample")


def test_an_address_stays_text_in_the_flake(project, tmp_path):
    address = 'github:owner/"${name}\\'
    folder = tmp_path / "a földer"
    project.flakemill("init", folder, "--from", address)
    shown = project.nix("eval", "--raw", "--file", folder / "flake.nix", "inputs.flakemill.url")
    assert shown.stdout == address


@pytest.mark.parametrize(
    ("given", "reference"),
    [
        ("https://example.org/flakemill.git", "git+https://example.org/flakemill.git"),
        ("git@example.org:team/flakemill", "git+ssh://git@example.org/team/flakemill"),
        ("git+ssh://git@example.org/flakemill?ref=v1", "git+ssh://git@example.org/flakemill?ref=v1"),
        ("https://example.org/flakemill.tar.gz", "https://example.org/flakemill.tar.gz"),
    ],
)
def test_plain_git_urls_become_flake_references(given, reference):
    assert flakemill_input.given(given) == reference


@pytest.mark.parametrize(
    "given",
    [
        "https://me:secret@example.org/a",
        "https://secret@example.org/a",
        "git+https://secret@example.org/a",
        "https://example.org/a.tar.gz?private_token=secret",
        "absent",
    ],
)
def test_a_login_or_a_missing_clone_is_refused(given):
    with pytest.raises(InvalidValueError, match="--from") as raised:
        flakemill_input.given(given)
    assert "secret" not in str(raised.value)

"""`flakemill archive` and `flakemill restore`."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from flakemill.host.nix import rebuild_inputs
from support.hub import Hub
from support.project import CHECKOUT, Project, git

SAMPLE = """
datasets.remote.src = {{ url = "{url}"; hash = "{hash}"; }};
datasets.sample = {{
  src = ./data;
  prepare = {{
    copyDatasets = [ "remote" ]; directoryPath = ./script; drop = [ other.kept ];
    commands = ''python clean.py; cp inputs/remote/* "back\\\\slash"'';
  }};
}};
"""


def offline(project, *command, **options):
    return project.run("unshare", "--net", *command, **options)


def test_an_archive_rebuilds_with_nothing_else_left(tmp_path, library, nonce):
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs the right to make a network namespace")
    clone = shutil.copytree(library, tmp_path / "clone")
    unsaved = Project(tmp_path / "unsaved", clone)  # an input that no commit describes
    unsaved.write("flake.nix", "{ outputs = _: { }; }")
    unsaved.commit()
    unsaved.write("flake.nix", '{ outputs = _: { kept = "."; }; }')
    project = Project(tmp_path / "project", clone)
    project.write("data/train.jsonl", (CHECKOUT / "datasets/sample/data/train.jsonl").read_bytes())
    project.write("script/clean.py", (CHECKOUT / "datasets/snli/clean.py").read_bytes())
    (project.folder / "notes").symlink_to("./script/")
    git(project.folder, "add", "notes")
    file = tmp_path / "sample.tar.zst"
    with Hub() as hub:
        url = hub.serve("extra.txt", nonce.encode())
        digest = re.search(r'hash = "(.*)"', project.flakemill("pin", url).stdout)[1]
        project.declare(SAMPLE.format(url=url, hash=digest))
        flake = (project.folder / "flake.nix").read_text()
        other = f'inputs.other.url = "git+file://{unsaved.folder}"; outputs = {{ other,'
        project.write("flake.nix", flake.replace("outputs = {", other))
        said = project.flakemill("archive", "sample", file).stderr
    original = project.build("sample", "--out", tmp_path / "copy")
    expected = {path.name: path.read_bytes() for path in (tmp_path / "copy").iterdir()}
    announced = float(re.search(r"will be about ([\d.]+) MB", said)[1]) * 1e6
    assert file.stat().st_size < 400e6
    assert 0.7 < announced / file.stat().st_size < 1.5
    for folder in (project.folder, clone, unsaved.folder):
        shutil.rmtree(folder)

    project.folder = tmp_path
    project.env = {name: str(tmp_path / name) for name in ("NIX_REMOTE", "XDG_CACHE_HOME", "HOME")}
    flakemill = [sys.executable, "-m", "flakemill"]
    said = offline(project, *flakemill, "restore", file, "restored").stderr
    assert "flakemill build sample --toolchain locked" in said
    offline(project, "nix-store", "--gc")
    project.folder = tmp_path / "restored"
    built = offline(project, *flakemill, "build", "sample", "--out", "result").stdout
    assert built.strip() == str(original)
    assert {path.name: path.read_bytes() for path in (project.folder / "result").iterdir()} == expected
    assert project.run("sha256sum", "--check", "expected.sha256").stdout.count(": OK") == 2
    project.run("chmod", "-R", "u+w", tmp_path)
    shutil.rmtree(tmp_path)  # it holds a whole store


@pytest.mark.current_nix
def test_an_archive_of_version_1_restores(project, tmp_path):
    project.env = {"NIX_REMOTE": str(tmp_path / "store"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    file = CHECKOUT / "tests/fixtures/archive-v1.tar.zst"
    project.flakemill("restore", file, "restored")
    assert project.nix("eval", "--raw", "./restored#greeting").stdout == "hello"
    assert "not an empty folder" in project.flakemill("restore", file, "restored", ok=False).stderr


def test_what_cannot_be_archived_is_named(project):
    project.declare('datasets.x.prepare = { commands = "echo 1 > a"; drop = [ "a" ]; };')
    assert "exists and is no archive" in project.flakemill("archive", "x", "flake.nix", ok=False).stderr
    (project.folder / "elsewhere").symlink_to("../other")
    git(project.folder, "add", "elsewhere")
    assert "elsewhere is a link that leads out" in project.flakemill("archive", "x", "x.zst", ok=False).stderr
    assert not list(project.folder.glob("*x.zst*"))


def test_a_signed_package_is_taken_whole_and_an_unsigned_one_is_built(project, library, nonce, tmp_path):
    """nixpkgs' packages are those with a `stdenv`."""
    entry = library / "prepare/toolchains/environment.nix"
    environment = f'import {entry} {{ system = "x86_64-linux"; toolchain = "locked"; }}'
    expression = f"""let
      make = name: more: derivation ({{
        inherit name; system = "x86_64-linux"; builder = ({environment}).bash;
        args = [ "-c" "echo {nonce} > $out" ];
      }} // more);
    in rec {{
      signed = make "signed" {{ stdenv = ""; }};
      unsigned = make "unsigned" {{ stdenv = ""; inherit signed; }};
      step = make "step" {{ inherit unsigned; }};
    }}"""
    signed, step = project.run(
        "nix-instantiate", "-E", expression, "-A", "signed", "-A", "step"
    ).stdout.split()
    built = project.run("nix-store", "--realise", signed).stdout.strip()
    key = tmp_path / "key"
    key.write_text(project.nix("key", "generate-secret", "--key-name", "test").stdout)
    project.nix("store", "sign", "--key-file", key, built)
    leaves = rebuild_inputs.leaves([step])
    assert leaves[built] == signed
    assert not any(path.endswith(("-unsigned", "-step", "-programs")) for path in leaves)


@pytest.mark.current_nix
def test_an_input_that_nix_only_read_can_be_put_in_the_store(project, library, tmp_path, monkeypatch):
    project.declare("")
    project.nix("flake", "lock")
    pin = json.loads((project.folder / "flake.lock").read_text())["nodes"]["flakemill"]["locked"]
    monkeypatch.setenv("NIX_REMOTE", str(tmp_path / "empty"))
    stored = tmp_path / "empty" / rebuild_inputs.source_path(pin["narHash"]).lstrip("/")
    assert not stored.exists()
    rebuild_inputs.store_input(pin)
    assert (stored / "flake.nix").read_bytes() == (library / "flake.nix").read_bytes()

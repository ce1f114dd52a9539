"""`flakemill freeze`."""

import json

import pytest

from support.project import CHECKOUT, git, manifest_of, snapshot_library

FROZEN = "flakemill.frozen.json"
FLAKE = """
datasets.clean = {
  src = ./data;
  prepare = { directoryPath = ./scripts; commands = "bash clean.sh"; drop = [ "rows.txt" ]; SHARDS };
};
datasets.tokens = {
  src.from = "clean";
  prepare = { commands = "cat $dataset/rows.txt > tokens.txt"; drop = [ "tokens.txt" ]; SHARDS };
};
"""
SCRIPT = "cat $dataset/* | tr a-z A-Z > rows.txt\n"


def set_up(project, nonce, shards=""):
    project.write("data/a.txt", f"a {nonce}\n")
    project.write("data/b.txt", f"b {nonce}\n")
    project.write("scripts/clean.sh", SCRIPT)
    project.declare(FLAKE.replace("SHARDS", shards))


def ran(done):
    """The user's steps that a command has run, without the hash that ends a shard's id."""
    lines = (line for line in done.stderr.splitlines() if line.startswith("building datasets."))
    return sorted(line.removeprefix("building datasets.").partition("_txt-")[0] for line in lines)


@pytest.mark.current_nix
def test_a_comment_in_a_frozen_step_rebuilds_nothing_after_it(project, nonce):
    set_up(project, nonce)
    assert "clean is frozen" in project.flakemill("freeze", "clean").stdout
    tokens = project.build("tokens")

    project.write("scripts/clean.sh", f"# a comment\n{SCRIPT}")
    for stopped in (
        project.flakemill("build", "tokens", ok=False),
        project.nix("build", ".#datasets.tokens", ok=False),
        project.nix("flake", "check", ok=False),
    ):
        assert "datasets.clean: it is frozen, and its inputs have changed" in stopped.stderr
    explained = project.flakemill("why", "tokens").stdout.splitlines()
    assert explained[:2] == ["clean is frozen, and its inputs have changed:", "  - scripts/clean.sh changed"]
    shown = project.flakemill("show", "clean", "--json", "--html", "page.html")
    assert "its inputs have changed" in shown.stderr
    assert json.loads(shown.stdout)["frozen"] == {"stale": True}
    assert "<dt>Frozen</dt>" in (project.folder / "page.html").read_text()
    project.nix("develop", ".#datasets.clean", "-c", "true")

    again = project.flakemill("freeze", "clean")
    assert "the same bytes" in again.stdout
    assert ran(again) == ["clean"]
    assert project.path_of("datasets.tokens") == tokens
    assert "gave the same bytes" in project.flakemill("verify", "clean").stdout

    project.write("scripts/clean.sh", SCRIPT.replace("a-z A-Z", "a X"))
    changed = project.flakemill("freeze", "clean").stdout
    assert "with other bytes" in changed
    assert "rows.txt" in changed
    assert "scripts/clean.sh changed" not in project.flakemill("why", "clean").stdout
    assert (
        "the frozen content changed (affects clean, and so tokens)"
        in project.flakemill("why", "tokens").stdout
    )
    assert (project.build("tokens") / "tokens.txt").read_text().startswith("X ")

    frozen = project.path_of("datasets.clean")
    project.flakemill("freeze", "clean", "--undo")
    assert project.path_of("datasets.clean") != frozen
    assert "clean is not frozen" in project.flakemill("freeze", "clean", "--undo", ok=False).stderr


def test_it_goes_shard_by_shard(project, nonce):
    set_up(project, nonce, 'shards = "files";')
    unfrozen = manifest_of(project.build("clean"))
    project.flakemill("freeze", "clean")
    assert manifest_of(project.build("clean")) == unfrozen
    tokens = project.build("tokens")

    # That word also adds packages to the step's toolchain.
    project.write("scripts/clean.sh", f"# a comment on pytest\n{SCRIPT}")
    project.flakemill("freeze", "clean")
    assert project.path_of("datasets.tokens") == tokens

    project.write("data/b.txt", f"other {nonce}\n")
    project.write("data/c.txt", f"c {nonce}\n")
    assert "other shards" in project.flakemill("freeze", "clean", "--keep", ok=False).stderr
    again = project.flakemill("freeze", "clean")
    assert ran(again) == ["clean, shard b", "clean, shard c"]
    assert "1 shard added, 1 shard changed." in again.stdout
    assert ran(project.flakemill("build", "tokens")) == ["tokens", "tokens, shard b", "tokens, shard c"]
    assert list(manifest_of(project.build("clean"))["source"]["files"]) == ["a.txt", "b.txt", "c.txt"]


def test_keep_survives_an_upgrade(project, nonce, tmp_path):
    project.library = snapshot_library(tmp_path / "library")
    set_up(project, nonce)
    project.flakemill("freeze", "tokens", "clean")
    paths = [project.path_of(f"datasets.{name}") for name in ("clean", "tokens")]

    step = project.library / "prepare/steps/step.nix"
    step.write_text(step.read_text().replace('TZ = "UTC";', 'TZ = "UTC"; NEW = "1";'))
    git(project.library, "commit", "-qam", "an upgrade")
    project.nix("flake", "update")
    assert "freeze clean tokens" in project.flakemill("freeze", "tokens", "--keep", ok=False).stderr
    assert "building" not in project.flakemill("freeze", "tokens", "clean", "--keep").stderr
    assert [project.path_of(f"datasets.{name}") for name in ("clean", "tokens")] == paths


def test_a_machine_without_the_frozen_result_gets_its_bytes_or_an_error(project, nonce):
    def rename(old, new):
        """Under a new name the store does not have it."""
        project.declare(FLAKE.replace("SHARDS", "").replace(".clean", f".{new}"))
        text = (project.folder / FROZEN).read_text()
        project.write(FROZEN, text.replace(f'"{old}":', f'"{new}":'))
        project.flakemill("freeze", new, "--keep")

    set_up(project, nonce)
    project.flakemill("freeze", "clean")
    rename("clean", "right")
    assert manifest_of(project.build("right"))["name"] == "datasets.clean"

    project.write("scripts/clean.sh", "echo wrong > rows.txt\n")
    project.flakemill("freeze", "right", "--keep")
    assert "does not give the frozen bytes" in project.flakemill("verify", "right", ok=False).stdout
    rename("right", "wrong")
    assert "now gives other bytes, in rows.txt" in project.flakemill("build", "wrong", ok=False).stderr
    assert "with other bytes" in project.flakemill("freeze", "wrong").stdout

    # The frozen copy is in the store this time, and must not stand in for the step.
    project.write("scripts/clean.sh", "echo newest > rows.txt\n")
    project.flakemill("freeze", "wrong", "--keep")
    assert "with other bytes" in project.flakemill("freeze", "wrong").stdout
    assert (project.build("wrong") / "rows.txt").read_text() == "newest\n"


def test_a_trial_on_other_data_runs_the_step(project, nonce, tmp_path):
    set_up(project, nonce)
    project.flakemill("freeze", "clean")
    (tmp_path / "small.txt").write_text("small\n")
    trial = project.build("tokens", "--src", f"clean={tmp_path / 'small.txt'}")
    assert (trial / "tokens.txt").read_text() == "SMALL\n"

    git(project.folder, "rm", "-q", "--cached", FROZEN)
    assert f"Git does not track {FROZEN}" in project.flakemill("build", "clean", ok=False).stderr
    project.write(FROZEN, "<<<<<<< HEAD\n")
    assert "After a merge conflict" in project.flakemill("build", "clean", ok=False).stderr


@pytest.mark.parametrize(
    ("declared", "said"),
    [
        ("src = ./data;", "has no step"),
        (
            'src = ./data; prepare = { commands = "echo $dataset > a"; drop = [ "a" ]; };',
            "name the store path",
        ),
    ],
)
def test_what_cannot_be_frozen(project, declared, said):
    project.write("data/a.txt", "a\n")
    project.declare(f"datasets.d = {{ {declared} }};")
    assert said in project.flakemill("freeze", "d", ok=False).stderr
    assert not (project.folder / FROZEN).exists()


def test_version_1_of_the_file_still_gives_its_bytes(project):
    project.write("data/a.txt", "a\n")
    project.write("data/b.txt", "b\n")
    step = 'commands = "cat $dataset/* > rows.txt"; drop = [ "rows.txt" ];'
    project.declare(
        f"""datasets.whole = {{ src = ./data; prepare = {{ {step} }}; }};
        datasets.split = {{ src = ./data; prepare = {{ {step} shards = "files"; }}; }};"""
    )
    project.write(FROZEN, (CHECKOUT / "tests/fixtures/flakemill-frozen-v1.json").read_bytes())
    recorded = json.loads((project.folder / FROZEN).read_text())["datasets"]
    project.flakemill("freeze", "whole", "split", "--keep")
    whole = project.build("whole")
    assert project.nix("hash", "path", whole).stdout.strip() == recorded["whole"]["hash"]
    assert [file.read_text() for file in sorted(project.build("split").glob("shards/*/*.txt"))] == [
        "a\n",
        "b\n",
    ]

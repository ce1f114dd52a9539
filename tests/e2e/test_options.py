"""Mistakes in a flake get a short message that names the dataset, the option and the fix."""

import json

import pytest

from support.project import CHECKOUT, Project

HASH = "sha256-" + "A" * 43 + "="
STEP = 'commands = "true"; drop = [ "x" ];'

# name: (the dataset's options, the option at fault, words of the fix)
MISTAKES = {
    "typo": (
        f"prepare = {{ {STEP} directorypath = ./scripts; }};",
        "prepare.directorypath",
        "`directoryPath`?",
    ),
    "case": (f'prepare = {{ {STEP} gpu = "any"; }};', "prepare.gpu", "Did you mean `GPU`?"),
    "far": (
        f"prepare = {{ {STEP} zzzzzzzzzzzz = 1; }};",
        "prepare.zzzzzzzzzzzz",
        "Choose from: GPU, allowEmpty, commands",
    ),
    "outer": ("source = ./scripts;", "source", "Did you mean `src`?"),
    "selector": (f'src = {{ uri = "https://a/b"; hash = "{HASH}"; }};', "src.uri", "Did you mean `url`?"),
    "misplaced": (f'src = {{ url = "https://a/b"; rev = "x"; hash = "{HASH}"; }};', "src.rev", "Remove it"),
    "both": (f'src = {{ dataset = "a/b"; model = "a/b"; hash = "{HASH}"; }};', "src", "exactly one of"),
    "string": ('src = "stanfordnlp/snli";', "src", "flakemill pin"),
    "unhashed": ('src = { dataset = "a/b"; };', "src.hash", "`flakemill pin` prints"),
    "bad-hash": ('src = { dataset = "a/b"; hash = "abc"; };', "src.hash", "sha256-"),
    "escape": (f'src = {{ dataset = "a/b"; rev = "c"; files."../x" = "{HASH}"; }};', "src.files", "`../x`"),
    "list": ('prepare = { commands = "true"; drop = "x"; };', "prepare.drop", 'brackets: [ "x" ]'),
    "number": (f"prepare = {{ {STEP} env.size = 3; }};", "prepare.env.size", "put a number in quotes"),
    "reserved": (f'prepare = {{ {STEP} env.dataset = "x"; }};', "prepare.env", "Choose another name"),
    "gpu": (f"prepare = {{ {STEP} GPU = true; }};", "prepare.GPU", '"any"'),
    "quoted": (
        f'prepare = {{ {STEP} directoryPath = "./scripts"; }};',
        "prepare.directoryPath",
        "Write it bare",
    ),
    "root": (f"prepare = {{ {STEP} directoryPath = ./.; }};", "prepare.directoryPath", "folder of their own"),
    "file": (f"prepare = {{ {STEP} directoryPath = ./scripts/a.py; }};", "prepare.directoryPath", "a folder"),
    "absent": (f"prepare = {{ {STEP} directoryPath = ./nope; }};", "prepare.directoryPath", "git add"),
    "up": ('prepare = { commands = "true"; drop = [ "a/../../x" ]; };', "prepare.drop", "a relative path"),
    "absolute": ('prepare = { commands = "true"; drop = [ "/etc/hosts" ]; };', "prepare.drop", "outside"),
    "no-drop": ('prepare = { commands = "true"; };', "prepare.drop", 'drop = [ "corpus.pkl" ];'),
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, library):
    project = Project(tmp_path_factory.mktemp("faulty") / "project", library)
    project.write("scripts/a.py", "")
    declarations = [f"datasets.{name} = {{ {options} }};" for name, (options, _, _) in MISTAKES.items()]
    project.declare("\n".join([*declarations, f"datasets.sound.prepare = {{ {STEP} }};"]))
    return project


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_names_the_option_and_the_fix(faulty, name):
    _, option, fix = MISTAKES[name]
    message = faulty.nix("build", f".#datasets.{name}", ok=False).stderr
    assert f"datasets.{name}.{option}: " in message
    assert fix in message


@pytest.mark.current_nix
def test_the_command_line_shows_the_message_alone_unless_verbose(faulty):
    done = faulty.flakemill("build", "case", ok=False)
    assert done.returncode == 1
    assert done.stderr == "error: datasets.case.prepare.gpu: there is no such option. Did you mean `GPU`?\n"
    assert "while evaluating" in faulty.flakemill("build", "case", "--verbose", ok=False).stderr


def test_a_mistake_does_not_block_other_datasets_but_fails_the_check(faulty):
    assert faulty.path_of("datasets.sound").name.endswith("-sound")
    assert "flakemill: datasets." in faulty.nix("flake", "check", ok=False).stderr


def test_an_unknown_dataset_suggests_the_nearest(faulty):
    assert "Did you mean `sound`?" in faulty.flakemill("build", "suond", ok=False).stderr


def test_a_mistake_at_the_top_is_reported(project):
    project.declare("dataset = { };")
    assert (
        "dataset: there is no such option. Did you mean `datasets`?"
        in project.flakemill("list", ok=False).stderr
    )


def test_systems_that_the_toolchain_lacks_are_left_out(project):
    project.declare('systems = [ "x86_64-linux" "aarch64-darwin" ];')
    shown = json.loads(project.nix("flake", "show", "--json").stdout)
    assert {name: list(systems) for name, systems in shown.items()} == {
        name: ["x86_64-linux"] for name in ("checks", "devShells", "legacyPackages")
    }


def test_the_options_page_is_made_from_the_declarations(project):
    page = project.nix("eval", "--raw", "--file", CHECKOUT / "prepare/options/page.nix").stdout
    assert page == (CHECKOUT / "docs/reference/options.md").read_text(), (
        "run the command at the top of docs/reference/options.md"
    )

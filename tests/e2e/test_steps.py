"""What a step sees, what it keeps, and how it fails."""

import json
import os
import socket

import pytest

from support.project import manifest_of

PROBE = """
import json, locale, os, pathlib, sys, time
import flakemill
for name in ("HOME", "HF_HOME", "XDG_CACHE_HOME", "TMPDIR"):
    pathlib.Path(os.environ[name], "written").touch()
names = ("HF_HUB_OFFLINE", "CUDA_VISIBLE_DEVICES", "NOTE", "out")
json.dump({
    "hashing": sys.flags.hash_randomization,
    "zone": time.tzname[0],
    "locale": locale.setlocale(locale.LC_ALL, ""),
    "compiled": flakemill.HAS_C_BACKEND,
    "source": os.listdir(os.environ["dataset"]),
    "sees_host": os.path.exists("/usr/lib"),
    "variables": {name: os.getenv(name) for name in names},
}, open("seen.json", "w"))
"""


def declare_step(project, commands, drop='[ "out.txt" ]'):
    project.write("scripts/notes.txt", "given\n")
    project.declare(
        f"datasets.demo.prepare = {{ directoryPath = ./scripts; commands = ''{commands}''; drop = {drop}; }};"
    )


def test_a_step_has_a_fixed_and_private_environment(project, nonce):
    project.write("scripts/probe.py", PROBE)
    project.write("rows.txt", "a\n")
    project.declare(
        f"""datasets.demo = {{
          src = ./rows.txt;
          prepare = {{
            directoryPath = ./scripts; commands = "python probe.py # {nonce}"; drop = [ "seen.json" ];
            env.NOTE = "it's $(true) `so`"; GPU = "any";
          }};
        }};"""
    )
    done = project.flakemill("build", "demo", env={"TZ": "Asia/Tokyo"})
    assert "builds on the CPU" in done.stderr
    result = project.folder / "result"
    assert json.loads((result / "seen.json").read_text()) == {
        "hashing": 0,
        "zone": "UTC",
        "locale": "C.UTF-8",
        "compiled": True,
        "source": ["rows.txt"],
        "sees_host": False,
        "variables": {
            "HF_HUB_OFFLINE": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "NOTE": "it's $(true) `so`",
            "out": None,
        },
    }
    assert manifest_of(result)["sandboxed"] is True
    assert project.run("nix-store", "--query", "--references", "result").stdout == ""


@pytest.mark.current_nix
def test_paths_may_hold_spaces_quotes_and_accents(tmp_path, project):
    project.write('mes données/l\'été "x".txt', "chaud\n")
    project.write(
        "ma recette/l'outil é.sh", 'cat "$dataset"/* > "sortie \'é\' $x.txt"\n'.replace("$x", "\\$x")
    )
    project.declare(
        """datasets.demo = {
          src = ./. + "/mes données";
          prepare = {
            directoryPath = ./. + "/ma recette";
            commands = ''bash "l'outil é.sh"'';
            drop = [ "sortie 'é' $x.txt" ];
          };
        };"""
    )
    project.folder = project.folder.rename(tmp_path / "mon 'projet' é")
    assert (project.build("demo") / "sortie 'é' $x.txt").read_text() == "chaud\n"

    copy = tmp_path / 'a "copy" ${x} \\ é=1'
    copy.mkdir()
    (tmp_path / "blob").write_text("froid\n")
    (copy / "hiver.txt").symlink_to(tmp_path / "blob")
    assert (project.build("demo", "--src", copy) / "sortie 'é' $x.txt").read_text() == "froid\n"


def test_a_dataset_without_a_step_is_its_source(project):
    project.write("data/a/b.txt", "kept\n")
    project.declare("datasets.demo.src = ./data;")
    assert (project.nix_build("datasets.demo") / "a/b.txt").read_text() == "kept\n"
    assert json.loads(project.flakemill("list", "--json").stdout)[0]["source"] == "./data"


def test_a_drop_that_was_not_made_lists_what_was(project):
    declare_step(project, "touch corpus.pickle", '[ "corpus.pkl" ]')
    message = project.nix("build", ".#datasets.demo", ok=False).stderr
    assert (
        "datasets.demo.prepare.drop: the commands did not make `corpus.pkl`. They made: corpus.pickle."
        in message
    )


@pytest.mark.current_nix
def test_nix_refuses_a_result_that_depends_on_the_toolchain(project):
    # A bare store hash slips past our own check, which is there for its message.
    declare_step(project, """basename "$(dirname "$(dirname "$(type -P python)")")" > out.txt""")
    assert "is not allowed to refer to" in project.nix("build", ".#datasets.demo", ok=False).stderr


@pytest.mark.current_nix
def test_a_failing_command_shows_its_traceback_and_leaves_no_result(project):
    project.write(
        "scripts/clean.py", "open('out.txt', 'w').close()\nprint('\\x1b]0;title\\x1b\\\\')\n{}['label']\n"
    )
    declare_step(project, "python clean.py | cat\necho went on")
    message = project.flakemill("build", "demo", ok=False).stderr
    assert 'clean.py", line 3' in message
    assert "KeyError: 'label'" in message
    assert "error: datasets.demo.prepare.commands: " in message
    assert "went on" not in message
    assert "\x1b" not in message
    assert "KeyError: 'label'" in project.nix("build", ".#datasets.demo", ok=False).stderr
    assert not project.path_of("datasets.demo").exists()
    assert not (project.folder / "result").is_symlink()


def test_a_script_cannot_reach_the_network(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.write("scripts/get.py", f"import socket\nsocket.create_connection({server.getsockname()})\n")
        declare_step(project, "python get.py")
        message = project.flakemill("build", "demo", ok=False).stderr
    assert "`python get.py` failed with exit status 1. It tried the network" in message


def test_an_untracked_script_is_named(project):
    declare_step(project, "python clean.py")
    project.write("scripts/clean.py", "import helper\n", track=False)
    project.write("scripts/helper.py", "open('out.txt', 'w').close()\n", track=False)
    assert "git add -N scripts/clean.py" in project.flakemill("build", "demo", ok=False).stderr
    project.run("git", "add", "-N", "scripts/clean.py")
    assert "git add -N scripts/helper.py" in project.flakemill("build", "demo", ok=False).stderr
    project.run("git", "add", "-N", "scripts/helper.py")
    assert (project.build("demo") / "out.txt").exists()


@pytest.mark.current_nix
def test_a_wholly_untracked_folder_names_its_script(project):
    project.declare(
        'datasets.demo.prepare = { directoryPath = ./new; commands = "python a.py"; drop = [ "." ]; };'
    )
    project.write("new/a.py", "", track=False)
    message = project.flakemill("build", "demo", ok=False).stderr
    assert "datasets.demo.prepare.directoryPath: Git does not track new/a.py" in message


@pytest.mark.current_nix
def test_a_build_without_the_sandbox_never_has_the_usual_store_path(project, nonce, tmp_path):
    declare_step(project, f"echo {nonce} > out.txt")
    project.nix("build", "--no-link", ".#_flakemill.environment.core")
    off = ["-L", "--option", "sandbox", "false"]
    refused = project.nix("build", *off, ".#datasets.demo", ok=False).stderr
    assert "sandbox = true" in refused and ".#unsandboxed.datasets.demo" in refused
    unsandboxed = project.nix_build("unsandboxed.datasets.demo", *off)
    assert manifest_of(unsandboxed)["sandboxed"] is False

    cannot = {"NIX_CONFIG": f"{os.environ['NIX_CONFIG']}\nsandbox-paths = {tmp_path}/absent"}
    done = project.flakemill("build", "demo", env=cannot)
    assert done.stdout.strip() == str(unsandboxed)
    assert "BUILT WITHOUT NIX'S SANDBOX" in done.stderr
    assert "built without the sandbox" in project.flakemill("show", "demo", env=cannot).stderr
    assert "cannot be frozen" in project.flakemill("freeze", "demo", env=cannot, ok=False).stderr

    sandboxed = project.build("demo")
    assert sandboxed != unsandboxed and manifest_of(sandboxed)["sandboxed"] is True
    assert project.build("demo", env=cannot) == sandboxed


def test_a_killed_build_leaves_no_result(project, nonce):
    declare_step(project, f"echo {nonce} | tee out.txt; sleep 60")
    with project.start("nix", "build", "-L", ".#datasets.demo") as build:
        assert any(nonce in line for line in build.stderr)
        build.kill()
    assert not project.path_of("datasets.demo").exists()
    assert not (project.folder / "result").is_symlink()


def test_only_declared_inputs_change_the_address(project):
    declare_step(project, "touch out.txt")
    first = project.path_of("datasets.demo")
    project.write("README.md", "unrelated\n")
    project.commit()
    assert project.path_of("datasets.demo") == first
    project.write("scripts/notes.txt", "edited\n")
    assert project.path_of("datasets.demo") != first

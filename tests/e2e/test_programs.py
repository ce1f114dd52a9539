"""`packages`, and the programs that every step finds at their usual paths."""

import json
import subprocess
import sys

import pytest

from flakemill.host.handover import archive
from flakemill.host.project import flake
from flakemill.host.toolchain import declared
from support.packages import make_channel
from support.project import CHECKOUT, manifest_of

LOCK = "flakemill.lock.json"

USUAL_PATHS = """
import os, subprocess
assert os.system("echo system > a.txt") == 0
subprocess.run("echo $BASH_VERSION > shell.txt", shell=True, check=True)
"""


@pytest.mark.current_nix
def test_the_usual_paths_lead_to_the_toolchain(project, nonce):
    project.write("s/paths.py", USUAL_PATHS + f"# {nonce}")
    project.write("s/tool", "#!/usr/bin/env python\nprint('env')\n")
    project.write("s/script", "#!/bin/bash\necho bash\n")
    project.declare("""datasets.d.prepare = { directoryPath = ./s; drop = [ "*.txt" ]; commands = ''
      python paths.py; chmod +x tool script; ./tool >> a.txt; ./script >> a.txt
      awk 'BEGIN { system("echo awk") }' >> a.txt
      test "$(cat shell.txt)" = "$BASH_VERSION" && test /usr/bin/env -ef "$(command -v env)" || exit 1
      echo /bin/* /usr/*/* >> a.txt
    ''; };""")
    lines = (project.build("d") / "a.txt").read_text().splitlines()
    assert lines == ["system", "env", "bash", "awk", "/bin/bash /bin/sh /usr/bin/env"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("os.system('true')", "forbids the user namespace"),
        ("subprocess.run('true', shell=True)", "Permission denied: '/bin/sh'"),
        ("subprocess.run(['/usr/bin/env', 'true'])", "Permission denied: '/usr/bin/env'"),
    ],
)
def test_a_machine_without_user_namespaces_fails_every_use(tmp_path, call, message):
    script = f"""if True:
        import os, pathlib, subprocess, sys
        from flakemill.builder import standard_paths
        pathlib.Path("/proc/sys/user/max_user_namespaces").write_text("0")  # of this namespace alone
        os.environ.update(standard_paths.provide(pathlib.Path({str(tmp_path)!r})))
        os.mkdir("a"); open("b", "w").close(); os.rename("b", "a/b")
        os.execv(sys.executable, ["python", "-c", "import os, subprocess; " + {call!r}])
    """
    command = ["unshare", "--user", "--map-root-user", sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert message in done.stderr


def test_jq_make_and_sox_come_from_conda_forge(project):
    project.write("s/Makefile", "rate.json: tone.wav\n\tsoxi -r $< | jq -c '{rate: .}' > $@\n")
    project.declare("""
      packages = [ "jq>=1.7" ];
      datasets.d.prepare = {
        packages = [ "sox" "make" ];
        directoryPath = ./s;
        commands = "sox -n -r 8000 tone.flac synth 0.1 sine 440; sox tone.flac -r 16000 tone.wav; make";
        drop = [ "rate.json" ];
      };
    """)
    project.flakemill("lock")
    assert "/" not in (project.folder / LOCK).read_text()
    result = project.build("d")
    assert (result / "rate.json").read_text() == '{"rate":16000}\n'
    assert {"jq", "make", "sox"} < manifest_of(result)["toolchain"]["versions"].keys()


@pytest.fixture
def offer(project, tmp_path, nonce):
    """Makes a channel of tiny packages, with this version of the one that `greeter` needs."""
    project.env = {
        "FLAKEMILL_CONDA_CHANNEL": (tmp_path / "channel").as_uri(),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    greeter = {
        "bin/greeter": f"#!/bin/sh\ncat PREFIX/share/greeting # {nonce}\n",
        "bin/python": "#!/bin/sh\n",
    }

    def offer(version):
        make_channel(tmp_path / "channel", "greeting", version, {"share/greeting": f"hello {version}\n"})

    make_channel(tmp_path / "channel", "greeter", "1!1.0", greeter, depends=["greeting"])
    make_channel(tmp_path / "channel", "other", "1.0", {"bin/other": "#!/bin/sh\n"})
    offer("1.0")
    return offer


def declare(project, packages):
    project.declare(f"""
      datasets.plain.prepare = {{ commands = "touch a"; drop = [ "a" ]; }};
      datasets.d.prepare = {{
        packages = [ {packages} ];
        commands = "(greeter || true; python -c 'print(2)') > a";
        drop = [ "a" ];
      }};
    """)


def test_a_package_is_pinned_explained_archived_and_collected(project, offer):
    declare(project, "")
    plain = project.path_of("datasets.plain")
    project.build("d")
    declare(project, '"greeter"')
    assert "`packages` asks for greeter" in project.flakemill("build", "d", ok=False).stderr
    assert json.loads(project.flakemill("lock", "--json").stdout) == {
        "datasets.d": {"greeter": "1!1.0", "greeting": "1.0"}
    }
    assert project.path_of("datasets.plain") == plain
    assert "greeter 1!1.0 was added" in project.flakemill("why", "d").stdout
    result = project.build("d")
    assert (result / "a").read_text() == "hello 1.0\n2\n"

    project.commit()
    [toolchain] = declared.toolchains(project.folder, [{"packages": ["greeter"]}])
    files = [package["path"] for package in toolchain["programs"]]
    [layer] = (built["path"] for built in toolchain["built"] if built["needs"] == files)
    assert set(files) < set(archive._downloads(flake.plan(project.folder, ["d"])))

    offer("2.0")
    declare(project, '"greeter" "other"')
    assert "stale for datasets.d" in project.flakemill("lock", "--check", ok=False).stderr
    assert "greeting" not in project.flakemill("lock").stderr
    assert "+ greeting==2.0" in project.flakemill("lock", "--upgrade").stderr
    assert (project.build("d") / "a").read_text() == "hello 2.0\n2\n"
    assert layer in project.flakemill("gc", "--dry-run", "--json").stdout


@pytest.mark.parametrize(
    ("packages", "message"),
    [
        ('"greter"', "conda-forge has no package `greter` for x86-64 Linux. Did you mean `greeter`"),
        ('"greeting>=3"', "greeting >=3"),
        ('"elsewhere::greeter"', "is not a name with optional version constraints"),
    ],
)
def test_what_cannot_be_locked_is_explained(project, offer, packages, message):
    declare(project, packages)
    said = project.flakemill("lock", ok=False).stderr
    assert "datasets.d" in said
    assert message in said
    assert not (project.folder / LOCK).exists()


def test_nixpkgs_gives_its_attributes(project):
    def take(name):
        expression = f"""builtins.attrNames (import {CHECKOUT}/prepare/toolchains/from-nixpkgs.nix {{
          available = {{ ffmpeg_7.version = "7.1"; jq.version = "1.8"; perlPackages.JSON.version = "4"; }};
          owner = "step";
          option = "packages";
          requirements = import {CHECKOUT}/prepare/toolchains/requirements.nix "step" "packages" [ "{name}" ];
        }})"""
        done = project.nix("eval", "--impure", "--json", "--expr", expression, ok=None)
        return done.stdout.strip() + done.stderr

    assert take("ffmpeg_7>=7") == '["ffmpeg_7"]'
    assert take("perlPackages.JSON") == '["perlPackages.JSON"]'
    assert "no package of that name. Did you mean `ffmpeg_7`?" in take("ffmpeg7")
    assert "no package of that name." in take("perlPackages")
    assert "nixpkgs has version 1.8." in take("jq<1.8")

"""`flakemill verify`."""

import json

import pytest

from flakemill.host import nix
from support.machines import with_settings

pytestmark = pytest.mark.current_nix

SHUFFLE = """
import json, os, random
rows = list(range(200))
random.Random(SEED).shuffle(rows)
with open("rows.jsonl", "w") as file:
    file.writelines(json.dumps({"text": f"row {row}"}) + "\\n" for row in rows)
"""


def declare(project, script, more=""):
    project.write("scripts/make.py", script)
    project.declare(
        f"""datasets.demo.prepare = {{
          directoryPath = ./scripts; commands = "python make.py"; drop = [ "." ]; {more}
        }};"""
    )


def test_a_seeded_shuffle_is_reproduced_in_every_shard(project):
    declare(project, SHUFFLE.replace("SEED", "0"), "shards = 2;")
    # Under `max-jobs = 0`, Nix's own check passes without building anything.
    project.flakemill("build", "demo")
    config = project.run("printenv", "NIX_CONFIG").stdout + "max-jobs = 0"
    done = project.flakemill("verify", "demo", env={"NIX_CONFIG": config})
    assert "demo, with its 2 shards, was built again on " in done.stdout
    assert "gave the same bytes" in done.stdout
    assert "Not checked: other machines" in done.stdout
    assert done.stderr.count("building datasets.demo") == 3


def test_an_unseeded_shuffle_in_one_shard_is_caught(project):
    declare(project, SHUFFLE.replace("SEED", '0 if os.environ["shard"] == "0" else None'), "shards = 2;")
    done = project.flakemill("verify", "demo", ok=False)
    assert done.returncode == 1
    assert "The first shard that differs is 00001." in done.stdout
    assert "rows.jsonl" in done.stdout
    assert "+ text: row " in done.stdout
    assert "without a seed" in done.stdout


def test_a_result_that_depends_on_the_cores_is_caught(project, nonce):
    declare(project, f"import os; open('n.txt', 'w').write(os.environ['NIX_BUILD_CORES'])  # {nonce}")
    project.flakemill("build", "demo", "--cores", "1")
    (report,) = json.loads(project.flakemill("verify", "demo", "--json", ok=False).stdout)
    assert (report["verdict"], report["cores"]) == ("differs", 2)


def test_a_build_that_fails_the_second_time_is_no_pass_and_leaves_nothing(project, nonce, tmp_path):
    declare(project, f"import os; assert os.environ['NIX_BUILD_CORES'] == '2'; open('a', 'w')  # {nonce}")
    project.flakemill("build", "demo", "--cores", "2")
    builds = tmp_path / "builds"
    builds.mkdir()
    env = {"TMPDIR": str(builds)} | with_settings(f"build-dir = {builds}" * (nix.version() >= (2, 30)))
    assert "AssertionError" in project.flakemill("verify", "demo", ok=False, env=env).stderr
    assert not list(builds.iterdir())


def test_damage_in_the_store_is_noticed(project, nonce):
    declare(project, f"open('a.txt', 'w').write('{nonce}')")
    file = project.build("demo") / "a.txt"
    try:
        file.chmod(0o644)
    except OSError:
        pytest.skip("only the store's owner can damage it")
    try:
        file.write_text("damaged")
        done = project.flakemill("verify", "demo", ok=False)
    finally:
        file.write_text(nonce)
        file.chmod(0o444)
    assert "demo is damaged in the store" in done.stdout
    assert ": a.txt" in done.stdout
    assert "--repair-path" in done.stdout

"""Datasets with entries, and what reads them."""

import json
import re

import pytest

from flakemill import open_result, read_records
from flakemill.errors import InvalidValueError
from support.project import manifest_of

STEP = 'commands = "true"; drop = [ "o" ];'
FILTER = """
import json, os
from flakemill import keep, read_records, write_records
least = json.load(open("config.json"))["least"]
write_records("o.jsonl", keep(read_records(os.environ["dataset"]), lambda it: it["n"] >= least, "<small>"))
"""


def test_entries_flow_down_and_every_command_knows_them(project, nonce, tmp_path):
    project.write("data/a.jsonl", "".join(json.dumps({"n": n, "text": nonce}) + "\n" for n in range(8)))
    project.write("other/b.jsonl", '{"n": -1, "text": ""}\n')
    project.write("clean/filter.py", FILTER)
    project.declare("""
      datasets.clean = { src = ./data; prepare = {
        shards = "files"; directoryPath = ./clean; commands = "python filter.py"; drop = [ "o.jsonl" ];
        configurations = { low.least = 2; high.least = 6; };
      }; };
      datasets.other.src = ./other;
      datasets.both = { src.from = [ "clean" "other" ]; top = { by = "n"; share = 0.5; }; };
      trainings.model = {
        copyDatasets = [ "both" "clean.high" ];
        commands = ''
          test -d inputs/clean.high
          rows=$(cat inputs/both/shards/*/*.jsonl | wc -l)
          echo '{"test": {"rows": '$rows', "loss": NaN}}' > metrics.json
        '';
        drop = [ "metrics.json" ];
      };
    """)
    project.build("model.high")
    partly = project.flakemill("show", "model", "--json")
    assert json.loads(partly.stdout)["entries"]["low"] is None
    assert "trainings.model.low is not built" in partly.stderr
    assert ".high" not in "".join(re.findall(r"building .*", project.flakemill("build", "model").stderr))
    assert manifest_of(project.folder / "result-trainings.model.low")["uses"] == ["both.low", "clean.high"]

    low = json.loads(project.flakemill("show", "model", "--json").stdout)["entries"]["low"]
    assert low["steps"]["clean"] == {
        "settings": {"least": 2},
        "counts": {"rows": 6},
        "dropped": {"<small>": 2},
    }
    assert low["metrics"] == {"test.rows": 3, "test.loss": "nan"}
    text = project.flakemill("show", "both").stdout
    assert re.search(r"high +low\n(.*\n)* +least +6 +2\n +dropped: <small> +6 +2\n", text)
    project.flakemill("show", "both", "--html", tmp_path / "page.html")
    assert "dropped: &lt;small&gt;" in (tmp_path / "page.html").read_text()

    assert [it["n"] for it in read_records(project.nix_build("datasets.both") / "low")] == [5, 6, 7]
    assert [it["n"] for it in open_result("clean.high", flake=project.folder).records()] == [6, 7]
    with pytest.raises(InvalidValueError, match=r"Name one of: datasets\.clean\.high"):
        open_result("clean", flake=project.folder)
    query = 'select (select count(*) from clean_low) a, (select count(*) from "clean.high") b'
    assert json.loads(project.flakemill("sql", query, "--json").stdout) == [{"a": 6, "b": 2}]
    assert "b.jsonl was added" in project.flakemill("why", "clean.low", "--src", "other").stdout

    project.flakemill("freeze", "clean")
    frozen = project.folder / "flakemill.frozen.json"
    assert list(json.loads(frozen.read_text())["datasets"]) == ["clean.high", "clean.low"]
    project.write("flake.nix", (project.folder / "flake.nix").read_text().replace("least = 2", "least = 3"))
    assert "the setting least went from 2 to 3" in project.flakemill("why", "clean").stdout
    project.flakemill("freeze", "clean", "--undo")
    assert not json.loads(frozen.read_text())["datasets"]


def test_entries_that_do_not_fit_are_errors_of_their_own_dataset(project):
    project.declare(f"""datasets = {{
      a.prepare = {{ {STEP} configurations = {{ x = {{ }}; y = {{ }}; }}; }};
      b.prepare = {{ {STEP} configurations = {{ x = {{ }}; z = {{ }}; }}; }};
      picked.src.from = [ "a" "b.z" ];
      unlike.src.from = [ "a" "b" ];
      own.prepare = {{ {STEP} copyDatasets = [ "a" ]; configurations.fast = {{ }}; }};
      absent.src.from = "a.z";
      circle.src.from = "circle.x";
    }};""")
    assert project.path_of("datasets.picked.y").name.endswith("picked-y-joined")
    for name, said in {
        "unlike": 'reads `b`, which has the entries x, z, but `a` has x, y. Pick one of them, as in "b.x"',
        "own": "but `datasets.own.prepare.configurations` has fast",
        "absent": "datasets.absent.src.from: `a` has no entry `z`",
        "circle": "depends on itself",
    }.items():
        assert said in project.nix("eval", f".#datasets.{name}.outPath", ok=False).stderr


def test_the_ablation_recipe_scores_three_thresholds(checkout):
    checkout.flakemill("build", "ablation", "--toolchain", "locked")
    entries = json.loads(checkout.flakemill("show", "ablation", "--json").stdout)["entries"].values()
    rows = [entry["steps"]["ablation-clean"]["counts"]["rows"] for entry in entries]
    scores = [entry["metrics"]["bits_per_byte"] for entry in entries]
    assert rows[0] > rows[1] > rows[2]
    assert scores[0] < scores[1] < scores[2] < 8

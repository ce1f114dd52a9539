"""What a check stops, and what it leaves cached. tests/unit/test_checks.py has what each one finds."""

import json
import re

FLAKE = """
  datasets.clean = {
    src = ./data;
    prepare = {
      shards = "files"; directoryPath = ./clean; commands = "python clean.py"; drop = [ "o.jsonl" ];
    };
    checks = { filled = [ "text" ]; disjoint = "text"; CHECKS };
  };
  datasets.after = { src.from = "clean"; prepare = { commands = "echo 1 > o.txt"; drop = [ "o.txt" ]; }; };
  datasets.raw = { src = ./data; checks.minRows = 4; };
"""
CLEAN = """
import os
from flakemill import keep, read_records, write_records
write_records("o.jsonl", keep(read_records(os.environ["dataset"]), lambda it: it["text"], "empty"))
"""


def test_a_failed_check_stops_what_would_use_the_dataset(project, nonce, tmp_path):
    for split, texts in {"train": ["a", ""], "test": [nonce, "b"]}.items():
        lines = (json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts))
        project.write(f"data/{split}.jsonl", "".join(lines))
    project.write("clean/clean.py", CLEAN)
    project.write("check/count.sh", 'test "$(cat "$dataset"/shards/*/o.jsonl | wc -l)" = "$1"')
    project.declare(FLAKE.replace("CHECKS", 'unique = [ "id" ]; minRows = 4; maxDropped = 0.2;'))
    after = project.path_of("datasets.after")

    said = project.flakemill("build", "after", ok=False).stderr
    assert "datasets.clean.checks: 3 checks failed." in said
    assert "dropped 1 of 4 records (25.0%), which is more than 20%" in said
    assert "train.jsonl:2: empty" in said
    assert re.search(r"shards/train_\S+/o.jsonl, line 1: 0 is also in shards/test_\S+/o.jsonl, line 1", said)
    for command in ("export", "clean", tmp_path / "export"), ("freeze", "clean"):
        assert "3 checks failed" in project.flakemill(*command, ok=False).stderr
    assert "3 checks failed" in project.nix("flake", "check", "-L", ok=False).stderr
    assert not any(
        it.exists() for it in (after, tmp_path / "export", project.folder / "flakemill.frozen.json")
    )

    commands = 'maxDropped = 0.25; directoryPath = ./check; commands = "bash count.sh {}";'
    project.declare(FLAKE.replace("CHECKS", commands.format(4)))
    assert "datasets.clean.checks.commands: `bash count.sh 4` failed" in (
        project.flakemill("build", "--all", ok=False).stderr
    )
    project.declare(FLAKE.replace("CHECKS", commands.format(3)))
    done = project.flakemill("build", "--all")
    built = re.findall(r"building (.*datasets\.clean.*)", done.stderr)
    assert built == ["the checks of datasets.clean, commands", "the checks of datasets.clean"]
    assert "datasets.raw: its checks have passed" in done.stderr
    assert str(after) in done.stdout.split()

    project.flakemill("export", "clean", tmp_path / "export")
    card = (tmp_path / "export/README.md").read_text().partition("## Checks that passed")[2]
    assert re.findall(r"\| clean \| (\w+) \|", card) == ["maxDropped", "filled", "disjoint", "commands"]

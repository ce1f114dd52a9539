"""`flakemill try`: the files on disk, no stale answer, and the way from a failed build to a debugger."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from support.hub import Hub

FIRST = """import os, flakemill as fm
records = fm.read_records(os.environ["dataset"])
fm.write_records("rows.jsonl", fm.transform(records, lambda row: {"mark": %r}))
"""
SECOND = """import os, flakemill as fm
import helper
print("variables", os.environ["WORD"], os.environ["TZ"], os.environ.get("MINE"))
print("whole input", len(list(fm.read_records("inputs/raw/b.jsonl"))))
records = fm.keep(fm.read_records(os.environ["dataset"]), lambda row: row["n"] >= helper.LEAST, "small")
fm.write_records("kept.jsonl", records)
"""
CHAIN = """
datasets.raw.src = ./data;
datasets.first = {
  src = ./data;
  prepare = { shards = "files"; directoryPath = ./first; commands = "python a.py"; drop = [ "." ]; };
};
datasets.second = {
  src.from = "first";
  prepare = {
    shards = "files"; directoryPath = ./second; pythonPath = [ ./lib ]; copyDatasets = [ "raw" ];
    env.WORD = %s; commands = "python b.py"; drop = [ "kept.jsonl" ];
  };
};"""


@pytest.fixture
def hub():
    with Hub() as hub:
        yield hub


def rows(count, text="text"):
    return "".join(json.dumps({"n": n, "text": f"{text} {n}"}) + "\n" for n in range(count))


def typed(project, keys, *arguments):
    command = [sys.executable, "-m", "flakemill", *arguments]
    return subprocess.run(command, cwd=project.folder, input=keys, capture_output=True, text=True)


def test_a_chain_is_tried_from_the_disk_and_no_change_is_missed(project, nonce, tmp_path):
    project.declare(CHAIN % '"one"')
    project.write("data/a.jsonl", rows(1500))
    project.write("data/b.jsonl", rows(1200))
    project.write("first/a.py", FIRST % nonce)
    project.write("second/b.py", SECOND, track=False)
    project.write("lib/helper.py", "LEAST = 2\n", track=False)
    # It notes each evaluation.
    calls = tmp_path / "calls"
    spy = project.write(
        "../bin/nix", f'#!/bin/sh\necho "$3" >> {calls}\nexec {shutil.which("nix")} "$@"\n', track=False
    )
    spy.chmod(0o755)
    project.env = {"PATH": f"{spy.parent}:{os.environ['PATH']}", "MINE": "leaks"}

    done = project.flakemill("try", "second")
    assert re.findall(r"building datasets\.(\w+), shard (\w)", done.stderr) == [("first", "a")]
    assert "first: 1/2 shards done" in done.stderr
    assert "keep: 1,000 in, 998 out; dropped 2 small" in done.stderr
    for said in (
        "variables one UTC None",
        "whole input 1200",
        "text 2",
        "rows.jsonl, line 2",
        "text: text 1",
    ):
        assert said in done.stdout
    assert not list(project.folder.glob("result*"))
    assert "second" not in project.run("git", "ls-files").stdout

    calls.write_text("")
    project.write("lib/helper.py", "LEAST = 3\n", track=False)
    project.write("second/b.py", SECOND + "print('edited')", track=False)
    done = project.flakemill("try", "second")
    assert "edited" in done.stdout
    assert "998 -> 997 (-1)" in done.stdout
    assert "eval" not in calls.read_text()

    project.write("first/a.py", FIRST % (nonce + "-changed"))
    assert f"{nonce}-changed" in project.flakemill("try", "second", "--limit", "5").stdout

    project.write("data/0.jsonl", rows(9, "new"), track=False)
    project.write("second/word", "two", track=False)
    project.declare(CHAIN % "builtins.readFile ./second/word")
    done = project.flakemill("try", "second")
    assert "variables two" in done.stdout
    assert "text: new 1" in done.stdout
    project.write("second/word", "three", track=False)
    assert "variables three" in project.flakemill("try", "second").stdout


def test_a_failed_build_leads_to_its_record_in_a_debugger(project, hub, nonce):
    project.declare(
        """datasets.d = {
          src = ./data;
          prepare = { shards = "files"; directoryPath = ./d; commands = "python a.py"; drop = [ "." ]; };
        };"""
    )
    project.write("data/a.jsonl", rows(3))
    project.write("../other/a.jsonl", rows(3), track=False)
    project.write("../other/b.jsonl", rows(1400) + '{"n": "odd"}\n' + rows(9), track=False)
    script = f"""import os, flakemill as fm  # {nonce}
def good(row):
    return row["n"] + 1
fm.write_records("rows.jsonl", fm.keep(fm.read_records(os.environ["dataset"]), good, "bad"))
"""
    project.write("d/a.py", script)
    built = project.flakemill("build", "d", "--src", "../other", ok=False)
    assert re.search(r"While processing \S+/b\.jsonl, line 1401", built.stderr)
    [command] = re.findall(
        r"flakemill (try d --shard b_jsonl-\w+ --limit \d+ .*)$", built.stderr, re.MULTILINE
    )

    done = typed(project, "p row\nq\n", *shlex.split(command), "--pdb")
    assert done.returncode == 1
    assert re.search(r"While processing \S+/b\.jsonl, line 1401", done.stderr)
    assert "{'n': 'odd'}" in done.stdout

    shard = shlex.split(command)
    project.write("d/a.py", script.replace("    return", "    breakpoint()\n    return"))
    done = typed(project, "p row['text']\nc\n", *shard, "--limit", "1")
    assert (done.returncode, "'text 0'" in done.stdout) == (0, True)
    assert "a.py\nb.jsonl\n" in typed(project, "ls; ls $dataset", *shard, "--shell").stdout

    # Commands that open files themselves get short ones, and cannot write to those or to the store.
    content = rows(20, nonce).encode()
    url, digest = hub.serve("b.jsonl", content), hashlib.sha256(content).hexdigest()
    project.declare(
        f"""datasets.d = {{
          src = {{ url = "{url}"; hash = "{digest}"; }};
          prepare = {{ shards = 2; directoryPath = ./d; commands = "python a.py"; drop = [ "." ]; }};
        }};"""
    )
    project.write(
        "d/a.py",
        """import os, sys
file = os.environ["dataset"] + "/b.jsonl"
open("rows.jsonl", "w").write(open(file).read())
print("writable:", os.access(file, os.W_OK), os.access(sys.prefix, os.W_OK))""",
    )
    done = project.flakemill("try", "d", "--shard", "1", "--limit", "7")
    assert "datasets.d: 7 rows" in done.stderr
    assert "writable: False False" in done.stdout

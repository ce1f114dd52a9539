"""`flakemill trace`, on the takedown guide and on a pipeline with every kind of step."""

import json
import re
import sys
from pathlib import Path

import pytest

from flakemill import TokenArray, open_result
from flakemill.host.inspection.stages import stages_to
from flakemill.host.inspection.trace import Tracer
from support.machines import new_store, toolchain_paths, with_settings
from support.project import CHECKOUT

GUIDE = (CHECKOUT / "docs/guides/takedown.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


def lines_of(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_the_takedown_guide(project, library, tmp_path):
    store = new_store(tmp_path / "store", toolchain_paths(library))  # as the guide runs `gc`
    project.env = with_settings(f"store = {store}", "build-users-group =")
    project.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    texts = ["The mill turns.", "Write to 4 Mill Lane.\n", "Write to 4 Mill Lane.", "\x1b[2J"]
    project.write("pages/crawl.jsonl", lines_of(*({"text": text} for text in texts)))
    project.write("clean/takedowns.txt", "")
    for script in blocks("py"):
        project.write(script.splitlines()[0].removeprefix("# "), script)
    project.declare(blocks("nix")[0])

    results = []
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks("console"))):
        printed = project.run("sh", "-c", re.sub("^flakemill", f"{sys.executable} -m flakemill", command))
        assert not shown or (printed.stdout, printed.stderr) == (shown, "")
        if "build" in command:
            results.append(store / "nix/store" / Path(printed.stdout.strip()).name)
    old, new = results
    assert not old.exists()
    assert TokenArray.open(new / "pages").document_ids == ["crawl.jsonl:1", "crawl.jsonl:4"]

    by_token = project.flakemill("trace", "tokens", "--token", f"{new}/pages.bin:16").stdout
    assert by_token.startswith("id crawl.jsonl:4\n") and "\\x1b[2J" in by_token and "\x1b" not in by_token
    nothing = project.flakemill("trace", "tokens", "--id", "crawl.jsonl:5", "--json", ok=False)
    assert (nothing.returncode, json.loads(nothing.stdout)) == (1, {"records": [], "unsearched": []})


EVERY_KIND = """
datasets.web.src = ./web;
datasets.library.src = ./books;
datasets.books.src.from = "library";
datasets.held.src = ./held;
datasets.clean = {
  src.from = [ "web" "books" ];
  prepare = {
    shards = "files"; copyDatasets = [ "held" ];
    directoryPath = ./clean; commands = "python run.py"; drop = [ "r.parquet" ];
  };
};
datasets.unique = { src.from = "clean"; dedup = { }; };
datasets.best = { src.from = "unique"; top = { by = "score"; share = 0.8; }; };
datasets.chosen.src.from = "best";
datasets.mixed = { src.from = "chosen"; shuffle.shards = 1; };
datasets.tokens = {
  src.from = "mixed";
  prepare = { directoryPath = ./tokens; commands = "python run.py"; drop = [ "train.*" "test.*" ]; };
};
datasets.grouped = { src = ./books; group = { key = "text"; shards = 1; }; };
"""
CLEAN = """
import os
from flakemill import *
records = read_records(os.environ["dataset"], with_ids=True)
records = dedup(records, "text", against=read_records("inputs/held"))
made = ({"id": str(it["id"]), "text": it["text"], "score": int(it["score"])} for it in records)
write_records("r.parquet", keep((it for it in made if it["score"] != 13), lambda it: it["score"], "no score"))
"""
TOKENS = """
import os
from flakemill import *
tokenizer = BPETokenizer()
for name, part in ("train", True), ("test", False):
    with TokenWriter(name, tokenizer) as writer:
        records = read_records(os.environ["dataset"])
        writer.add_records(it for it in records if (it["score"] != 7) == part)
"""


@pytest.mark.current_nix
def test_through_every_kind_of_step(project):
    web = [("twin", 5), ("lowest", 1), ("held out", 5), ("scoreless", 0), ("lost", 13), ("first", 6)]
    records = [{"id": id, "text": text, "score": score} for id, (text, score) in enumerate(web, 1)]
    project.write("web/a.jsonl", lines_of(*records, {"id": 6, "text": "second", "score": 6}))
    project.write("books/b.csv", "text,score\ntwin,5\nfor the test,7\n")
    project.write("held/h.txt", "held out\n")
    project.write("clean/run.py", CLEAN)
    project.write("tokens/run.py", TOKENS)
    project.declare(EVERY_KIND)
    built = project.flakemill("build", "tokens", "grouped", "--no-link").stdout.split()
    tokens, grouped = sorted(map(Path, built), key=lambda path: "grouped" in path.name)
    tracer = Tracer(stages_to(tokens, {}, ""))

    def last_step(id):
        (way,) = tracer.by_id(id)
        return way["in_result"], way["steps"][-1]

    def fate(id):
        in_result, step = last_step(id)
        return in_result, step["step"], [drop["reason"] for drop in step["drops"]]

    assert fate("1") == (True, "tokens", [])
    assert fate("2") == (False, "best", ["not in the top by score"])
    assert fate("3") == (False, "clean", ["excluded"])
    assert fate("4") == (False, "clean", ["no score"])
    assert fate("5") == (None, "clean", [])
    assert "no ledger says why" in last_step("5")[1]["doubt"]
    assert len(last_step("6")[1]["documents"]) == 2
    assert last_step("b.csv:2")[1]["drops"][0]["other"]["record"]["id"] == "1"
    assert [way["in_result"] for way in tracer.by_text("twin")] == [True, False]

    (way,) = tracer.by_token("test.bin", 3)
    assert [way] == list(tracer.by_id("b.csv:3")) == list(tracer.by_text("the test"))
    names = [step["step"] for step in way["steps"]]
    assert names == ["library", "clean", "unique", "best", "mixed", "tokens"]
    source, clean, *others = (step["records"][0] for step in way["steps"][:-1])
    assert (source["file"], source["line"], [it["changes"] for it in others]) == ("b.csv", 3, [{}] * 3)
    assert clean["changes"] == {"score": {"before": "7", "after": 7}, "id": {"after": "b.csv:3"}}
    stop = len(open_result(tokens).tokens("test").ids)
    document = {"file": "test.bin", "split": "test", "document": 0, "start": 0, "stop": stop}
    assert way["steps"][-1]["documents"] == [document]
    assert tracer.gaps() == []

    in_source, in_result = Tracer(stages_to(grouped, {}, "")).by_text("twin")
    assert (in_source["in_result"], in_source["steps"][0]["step"]) == (None, "grouped's source")
    assert "cannot be followed" in in_source["steps"][1]["doubt"]
    assert (in_result["id"], in_result["in_result"]) == (None, True)

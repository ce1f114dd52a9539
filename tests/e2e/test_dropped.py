"""`flakemill dropped`, on a chain of a sharded step and a plain one."""

import json

import pytest

CHAIN = """
datasets.raw.src = ./data;
datasets.clean = {
  src.from = "raw";
  prepare = { shards = "files"; directoryPath = ./clean; commands = "python run.py"; drop = [ "r.jsonl" ]; };
};
datasets.unique = {
  src.from = "clean";
  prepare = {
    copyDatasets = [ "raw" ]; directoryPath = ./unique; commands = "python run.py"; drop = [ "rows.parquet" ];
  };
};
"""
START = "import os\nfrom flakemill import *\nrecords = read_records(os.environ['dataset'], on_error='skip')\n"


@pytest.mark.current_nix
def test_every_step_shows_what_it_dropped(project, nonce):
    lines = [json.dumps({"text": text}) for text in ("x", "twice over", "y\x1b[2J", f"kept {nonce}")]
    project.write("data/a é.jsonl", "\n".join(lines) + "\n\n{broken\n")
    project.write("data/b.csv", "text,n\ntwice over,1\nin the benchmark,2\n")
    project.write("data/logo.png", "no records")
    project.write(
        "clean/run.py",
        START + "write_records('r.jsonl', keep(records, lambda r: len(r['text']) > 6, 'short'))",
    )
    project.write("unique/held.txt", "in the benchmark\n")
    project.write(
        "unique/run.py",
        START + "unique = dedup(records, 'text', against=read_records('held.txt'))\n"
        "write_records('rows.parquet', (r for r in unique if 'kept' not in r['text']))",
    )
    project.declare(CHAIN)
    assert "is not built" in project.flakemill("dropped", "unique", ok=False).stderr
    project.build("unique", "--out", "copy")

    def dropped(*arguments):
        return json.loads(project.flakemill("dropped", *arguments, "--json").stdout)

    found = dropped("unique")
    assert (found["notes"], found["unaccounted"]) == ([], {"unique": 1})
    bad, first, second, twin, excluded = found["records"]
    assert (bad["step"], bad["file"], bad["line"], bad["unreadable"]) == ("clean", "a é.jsonl", 6, "{broken")
    assert [(it["line"], it["record"]["text"]) for it in (first, second)] == [(1, "x"), (3, "y\x1b[2J")]
    assert (twin["record"], twin["other"]["record"]) == (
        {"text": "twice over", "n": "1"},
        {"text": "twice over"},
    )
    assert (excluded["other"]["file"], excluded["other"]["record"]) == (
        "work/held.txt",
        {"text": "in the benchmark"},
    )
    assert dropped("./result") == found
    assert dropped("unique", "--reason", "short", "--limit", "1")["records"] == [first]
    assert len({record["reason"] for record in dropped("unique", "--limit", "4")["records"]}) == 4

    text = project.flakemill("dropped", "unique").stdout
    assert "clean: keep dropped 2 as short\n  a é.jsonl, line 1, in shard a_" in text
    assert "unique: 1 unaccounted for" in text
    assert "\x1b" not in text
    assert "kept: shards/a_" in text
    assert "'short'" in project.flakemill("dropped", "unique", "--reason", "shrot", ok=False).stderr

    copied = dropped("./copy")
    assert (copied["counts"][0]["count"], copied["records"]) == (1, [])
    assert "has no ledger" in copied["notes"][-1]


def test_a_dataset_that_only_names_another_hides_no_step(project, nonce):
    project.write("data/a.jsonl", f'{{"text": "x"}}\n{{"text": "{nonce}"}}\n')
    project.write(
        "clean/run.py",
        START + "write_records('r.jsonl', keep(records, lambda r: len(r['text']) > 6, 'short'))",
    )
    project.declare("""
        datasets.raw.src = ./data;
        datasets.given.src.from = "raw";
        datasets.clean = {
          src.from = "given";
          prepare = { directoryPath = ./clean; commands = "python run.py"; drop = [ "r.jsonl" ]; };
        };
        datasets.best.src.from = "clean";
        datasets.chosen.src.from = "best";
        datasets.last = {
          src.from = "chosen";
          prepare = { commands = "cat $dataset/r.jsonl > s"; drop = [ "s" ]; };
        };
    """)
    project.build("last")
    shown = json.loads(project.flakemill("show", "last", "--json").stdout)
    assert list(shown["upstream"]) == ["raw", "given", "clean", "best", "chosen"]
    assert shown["upstream"]["raw"]["source"]["hash"].startswith("sha256-")
    for name in "last", "chosen":
        (record,) = json.loads(project.flakemill("dropped", name, "--json").stdout)["records"]
        assert (record["step"], record["record"]) == ("clean", {"text": "x"})
    project.flakemill("export", "chosen", "out")
    card = (project.folder / "out/README.md").read_text()
    assert "1 short" in card and "flakemill build chosen" in card

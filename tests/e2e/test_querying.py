"""`open_result` and `flakemill sql`, with the examples of their guide."""

import json
import re
import shlex

import duckdb
import pytest

import flakemill as fm
from support.project import CHECKOUT

SCRIPT = """import os, flakemill as fm
rows = fm.keep(fm.open_result(os.environ["dataset"]).records("all"), lambda r: len(r["text"]) > 2, "short")
fm.write_records("clean.parquet", rows)
"""
FLAKE = """
datasets.raw-text.src = ./data;
datasets.clean = {
  src.from = "raw-text";
  prepare = { shards = "files"; directoryPath = ./clean; commands = "python run.py"; drop = [ "." ]; };
};
datasets.later.prepare = { commands = "touch never"; drop = [ "never" ]; };
"""


def test_results_are_opened_and_queried_as_the_flake_is_now(project, nonce, monkeypatch):
    texts = {"train": [("en", nonce), ("en", "The mill."), ("fr", "Le moulin."), ("en", "x")]}
    for split, rows in (texts | {"test": [("de", "Die Mühle.")]}).items():
        lines = (json.dumps({"lang": lang, "text": text}) + "\n" for lang, text in rows)
        project.write(f"data/{split}.jsonl", "".join(lines))
    project.write("clean/run.py", SCRIPT)
    project.declare(FLAKE)
    monkeypatch.chdir(project.folder)
    with pytest.raises(fm.FlakemillError, match="flakemill build clean"):
        fm.open_result("clean")
    project.flakemill("build", "clean", "raw-text", "--out", "copies")

    guide = (CHECKOUT / "docs/guides/querying.md").read_text()
    exec(re.search(r"```py\n(.*?)```", guide, re.DOTALL)[1], example := {})
    assert (example["result"].splits, list(example["frame"]["lang"])) == (
        ["test", "train"],
        ["en", "en", "fr"],
    )
    held_out = fm.open_result("copies/clean").table("test")
    assert duckdb.from_arrow(held_out).fetchall() == [("de", "Die Mühle.")]
    by_language, reasons = (
        project.flakemill(*shlex.split(line)).stdout for line in re.findall(r"(?m)^flakemill (sql .*)", guide)
    )
    assert by_language.splitlines()[1].split() == ["en", "2"]
    assert json.loads(reasons) == [{"reason": "short", "count_star()": 1}]

    def sql(query, ok=True):
        done = project.flakemill("sql", query, "--json", ok=ok)
        return json.loads(done.stdout) if ok else done.stderr

    (row,) = sql(
        "select split, clean.shard from raw_text join clean using (text, split) where clean.lang = 'de'"
    )
    assert (row["split"], row["shard"][:10]) == ("test", "test_jsonl")
    assert "The tables are clean, clean_ledger, raw_text, raw_text_ledger." in sql("from claen", ok=False)
    assert "Run `flakemill build later`" in sql("from later", ok=False)

    with pytest.raises(fm.FlakemillError, match=r"Did you mean `clean`\?$"):
        fm.open_result("claen")
    project.write("data/more.jsonl", '{"text": "unseen"}\n', track=False)
    with pytest.raises(fm.FlakemillError, match=r"more\.jsonl"):
        fm.open_result("clean")
    (project.folder / "data/more.jsonl").unlink()
    project.write("clean/run.py", f"{SCRIPT}# an edit\n")
    assert "is not built as the flake now declares it" in sql("from clean", ok=False)
